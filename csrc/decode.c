/* Fragments that sp_survey chose into the object, or into other fragments. Each block is verified
 * as it is used, and a call returns false at the first bad one. */
#include "fragment.h"

void assemble(const sp_plan *plan, uint8_t **shards, span object, size_t offset, size_t size) {
    /* For blocks that run past the object's end: one real block, and under k bytes of padding. */
    uint8_t overhang[SP_BLOCK_SIZE + MAX_SHARDS], *spare = overhang;
    int k = plan->k;
    size_t shard = shard_size(object.size, k);
    for (int i = 0; i < k && plan->source_index[i] < k; i++) {
        size_t start = plan->source_index[i] * shard + offset;
        size_t real = inside(object.size, start, size);
        if (real) memcpy(object.at + start, shards[i], real);
    }
    for (int i = 0; i < plan->outputs; i++) {
        size_t start = plan->output_index[i] * shard + offset;
        if (inside(object.size, start, size) == size)
            shards[k + i] = object.at + start;
        else
            shards[k + i] = spare, spare += size;
    }
    combine(plan, shards, size);
    for (int i = 0; i < plan->outputs; i++) {
        size_t start = plan->output_index[i] * shard + offset;
        size_t real = inside(object.size, start, size);
        if (real && real < size) memcpy(object.at + start, shards[k + i], real);
    }
}

static bool gather(const sp_plan *plan, const span *fragments, const header *h, size_t block,
                   size_t size, bool verify, uint8_t **shards) {
    for (int i = 0; i < plan->k; i++) {
        shards[i] = block_at(fragments[i], block);
        if (verify && !block_is_sound(shards[i], size, salt(h, plan->source_index[i], block)))
            return false;
    }
    return true;
}

bool sp_decode(const sp_plan *plan, sp_spans table, size_t length, void *object, bool verify) {
    const span *fragments = table;
    uint8_t *shards[MAX_SHARDS];
    header h = header_of(fragments[0]);
    size_t shard = shard_size(length, plan->k);
    for (size_t block = 0; block < block_count(shard); block++) {
        size_t size = block_size(shard, block);
        if (!gather(plan, fragments, &h, block, size, verify, shards)) return false;
        assemble(plan, shards, (span){object, length}, block * SP_BLOCK_SIZE, size);
    }
    return true;
}

void sp_decode_many(const sp_plan **plans, sp_spans table, const size_t *counts, size_t stripes,
                    sp_spans outputs, void *failed) {
    span *fragments = table, *objects = outputs;
    for (size_t i = 0; i < stripes; fragments += counts[i++])
        ((bool *)failed)[i] =
            !plans[i] || !sp_decode(plans[i], fragments, objects[i].size, objects[i].at, true);
}

bool sp_rebuild(const sp_plan *plan, sp_spans table, size_t length, sp_spans outputs) {
    const span *fragments = table, *rebuilt = outputs;
    uint8_t *shards[2 * MAX_SHARDS], **fresh = shards + plan->k;
    header h = header_of(fragments[0]);
    size_t shard = shard_size(length, plan->k);
    for (size_t block = 0; block < block_count(shard); block++) {
        size_t size = block_size(shard, block);
        if (!gather(plan, fragments, &h, block, size, true, shards)) return false;
        for (int i = 0; i < plan->outputs; i++) fresh[i] = block_at(rebuilt[i], block);
        combine(plan, shards, size);
        for (int i = 0; i < plan->outputs; i++)
            store32(fresh[i] + size,
                    crc32c(fresh[i], size) ^ salt(&h, plan->output_index[i], block));
    }
    for (int i = 0; i < plan->outputs; i++) write_header(rebuilt[i], h, plan->output_index[i]);
    return true;
}
