/* liberasurecode's fragments, which pyeclib stores: an 80-byte header, then the whole shard. */
#include "core.h"

#define MAGIC 0x0b0c5ecc
#define LIBRARY_VERSION 0x010800
#define FIRST_VERSION_WITH_HEADER_CRC 0x010200
#define CHECKSUM_CRC32 2

typedef struct __attribute__((packed, may_alias)) {
    uint32_t index, size, backend_metadata_size;
    uint64_t length;
    uint8_t checksum_type;
    uint32_t checksum;
    uint8_t rest_of_checksum[28], mismatch, backend;
    uint32_t backend_version;
    uint32_t magic, library_version, crc; /* The CRC covers everything before the magic number. */
    uint8_t padding[9];
} header;

_Static_assert(sizeof(header) == SP_PYECLIB_HEADER_SIZE, "the header is packed");

static uint8_t *payload(span fragment) { return fragment.at + sizeof(header); }

static uint32_t crc32(uint32_t crc, const void *data, size_t size) {
    return isal.crc32_gzip_refl(crc, data, size);
}

static uint32_t crc_table[256];

__attribute__((constructor)) static void fill_crc_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        crc_table[byte] = crc;
    }
}

/* The CRC of liberasurecode 1.5 and older, whose right shift extends the sign. */
static uint32_t legacy_crc32(const void *data, size_t size) {
    uint32_t crc = ~0u;
    for (const uint8_t *at = data; size--; at++)
        crc = crc_table[(crc ^ *at) & 255] ^ (uint32_t)((int32_t)crc >> 8);
    return ~crc;
}

static bool header_is_sound(span fragment) {
    const header *h = (header *)fragment.at;
    size_t covered = offsetof(header, magic);
    if (fragment.size < sizeof *h || h->magic != MAGIC || !h->library_version) return false;
    return h->library_version < FIRST_VERSION_WITH_HEADER_CRC || h->crc == crc32(0, h, covered) ||
           h->crc == legacy_crc32(h, covered);
}

static bool has_crc(span fragment) {
    return ((header *)fragment.at)->checksum_type == CHECKSUM_CRC32;
}

static bool payload_is_sound(span fragment, uint32_t crc) {
    const header *h = (header *)fragment.at;
    return !has_crc(fragment) || h->checksum == crc ||
           h->checksum == legacy_crc32(payload(fragment), h->size);
}

enum sp_fault sp_pyeclib_inspect(const void *at, size_t size) {
    span fragment = {(uint8_t *)at, size};
    const header *h = at;
    if (!header_is_sound(fragment)) return SP_BAD_HEADER;
    if (h->size > size - sizeof *h) return SP_BAD_SIZE;
    uint32_t crc = has_crc(fragment) ? crc32(0, payload(fragment), h->size) : 0;
    return payload_is_sound(fragment, crc) ? SP_SOUND : SP_BAD_BLOCK;
}

/* Sort the fragments by index, note the indices and return the object's length. Return -1 unless
 * all are of one size, have sound headers of this code and object length, and differ in index. */
int64_t sp_pyeclib_survey(const sp_pyeclib *code, sp_spans table, size_t count, void *indices) {
    span *fragments = table, by_index[MAX_SHARDS];
    uint32_t width = code->k + code->m;
    uint64_t length = 0;
    memset(by_index, 0, width * sizeof(span));
    for (size_t i = 0; i < count; i++) {
        const header *h = (header *)fragments[i].at;
        if (!header_is_sound(fragments[i])) return -1;
        if (!i) length = h->length;
        if (h->backend != code->backend || h->index >= width || by_index[h->index].at ||
            h->length != length || h->size != shard_size(length, code->k) ||
            h->size != fragments[i].size - sizeof *h)
            return -1;
        by_index[h->index] = fragments[i];
    }
    take_lowest(by_index, width, width, fragments, indices);
    return (int64_t)length;
}

static void write_header(const sp_pyeclib *code, span fragment, int index, size_t length,
                         uint32_t crc) {
    header h = {.index = index,
                .size = fragment.size - sizeof h,
                .length = length,
                .checksum_type = code->checksum_type,
                .checksum = crc,
                .backend = code->backend,
                .backend_version = code->backend_version,
                .magic = MAGIC,
                .library_version = LIBRARY_VERSION};
    size_t covered = offsetof(header, magic);
    if (code->legacy_crc && h.checksum_type == CHECKSUM_CRC32)
        h.checksum = legacy_crc32(payload(fragment), h.size);
    h.crc = code->legacy_crc ? legacy_crc32(&h, covered) : crc32(0, &h, covered);
    memcpy(fragment.at, &h, sizeof h);
}

/* A CRC covers a whole payload, so a lane carries it from block to block. */
static lane lane_for(int checksum_type) {
    return (lane){.checks = checksum_type == CHECKSUM_CRC32 ? CRC32 : 0};
}

static void move_to(size_t at, lane *lanes, const span *fragments, int count) {
    for (int i = 0; i < count; i++) lanes[i].at = payload(fragments[i]) + at;
}

void sp_pyeclib_encode(const sp_pyeclib *code, const sp_plan *plan,
                       sp_spans object_then_fragments) {
    const span *object = object_then_fragments, *fragments = object + 1;
    int width = code->k + code->m;
    lane lanes[width];
    size_t shard = shard_size(object->size, code->k);
    for (int i = 0; i < width; i++) lanes[i] = lane_for(code->checksum_type);
    for (size_t at = 0; at < shard; at += SP_BLOCK_SIZE) {
        size_t size = smaller(SP_BLOCK_SIZE, shard - at);
        move_to(at, lanes, fragments, width);
        for (int i = 0; i < code->k; i++)
            read_from_object(&lanes[i], *object, i * shard + at, size, lanes[i].at);
        run_pass(plan, lanes, size, object->size);
    }
    for (int i = 0; i < width; i++)
        write_header(code, fragments[i], i, object->size, lanes[i].crc32);
}

static void start_reading(lane *lanes, const span *fragments, int k) {
    for (int i = 0; i < k; i++) lanes[i] = lane_for(((header *)fragments[i].at)->checksum_type);
}

static bool payloads_are_sound(const span *fragments, int k, const lane *lanes) {
    for (int i = 0; i < k; i++)
        if (!payload_is_sound(fragments[i], lanes[i].crc32)) return false;
    return true;
}

bool sp_pyeclib_decode(const sp_plan *plan, sp_spans fragments, size_t length, void *object) {
    lane lanes[plan->k + plan->outputs];
    size_t shard = shard_size(length, plan->k);
    start_reading(lanes, fragments, plan->k);
    for (size_t at = 0; at < shard; at += SP_BLOCK_SIZE) {
        move_to(at, lanes, fragments, plan->k);
        assemble(plan, lanes, (span){object, length}, at, smaller(SP_BLOCK_SIZE, shard - at));
    }
    return payloads_are_sound(fragments, plan->k, lanes);
}

bool sp_pyeclib_rebuild(const sp_pyeclib *code, const sp_plan *plan, sp_spans fragments,
                        size_t length, sp_spans outputs) {
    const span *rebuilt = outputs;
    int k = plan->k;
    lane lanes[k + plan->outputs], *fresh = lanes + k;
    size_t shard = shard_size(length, k);
    start_reading(lanes, fragments, k);
    for (int i = 0; i < plan->outputs; i++) fresh[i] = lane_for(code->checksum_type);
    for (size_t at = 0; at < shard; at += SP_BLOCK_SIZE) {
        move_to(at, lanes, fragments, k);
        move_to(at, fresh, rebuilt, plan->outputs);
        run_pass(plan, lanes, smaller(SP_BLOCK_SIZE, shard - at), length);
    }
    for (int i = 0; i < plan->outputs; i++)
        write_header(code, rebuilt[i], plan->output_index[i], length, fresh[i].crc32);
    return payloads_are_sound(fragments, k, lanes);
}

/* Whether the fragment after the k sources is what the plan, of one output, makes of them. */
bool sp_pyeclib_agree(const sp_plan *plan, sp_spans sources_then_spare) {
    const span *fragments = sources_then_spare;
    int k = plan->k;
    uint8_t expected[SP_BLOCK_SIZE], *shards[k + 1];
    size_t shard = fragments[0].size - sizeof(header);
    for (size_t at = 0; at < shard; at += SP_BLOCK_SIZE) {
        size_t size = smaller(SP_BLOCK_SIZE, shard - at);
        for (int i = 0; i < k; i++) shards[i] = payload(fragments[i]) + at;
        shards[k] = expected;
        combine(plan, shards, size);
        if (memcmp(expected, payload(fragments[k]) + at, size)) return false;
    }
    return true;
}
