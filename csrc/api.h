/* The functions that Python calls. cffi reads this file too, so it holds declarations only.
 *
 * A parameter of type `sp_spans` is a table of addresses and sizes, made by `pin` in buffers.c.
 * C checks the sizes that it reads from fragments. The caller must size the outputs correctly. */

#define SP_HEADER_SIZE 48
#define SP_BLOCK_SIZE 16384
#define SP_CHECKSUM_SIZE 4

typedef void *sp_spans;

/* isal.c */

const char *sp_load_isal(const char *path); /* NULL, or why it failed */
bool sp_has_gfni(void);
bool sp_pq_gen_bypasses_cache(void);
bool sp_invert(const void *matrix, void *inverse, int order); /* destroys `matrix` */

/* buffers.c */

int sp_add_buffer_functions(uintptr_t module);

/* combine.c */

enum sp_method {
    SP_MULTIPLY,  /* every output is a row of the tables */
    SP_XOR_FIRST, /* the first output is the XOR of the other shards numbered 0 to k */
    SP_RAID6,     /* the two outputs are P and Q */
    SP_STEPS      /* `tables` holds other plans, to be run in turn */
};

/* How to compute some shards of a stripe from k others. Under LESS, each sub-block is a shard.
 * The indices of a step are places in its parent's list: sources, outputs, then temporaries. */
typedef struct {
    int k, outputs, steps;
    enum sp_method method;
    uint8_t source_index[256], output_index[256];
    uint8_t tables[];
} sp_plan;

void sp_fill_tables(sp_plan *plan, const void *rows, int count);
void sp_combine(const sp_plan *plan, sp_spans sources_then_outputs, int sub_blocks);
void sp_update(const sp_plan *columns, sp_spans old_new_then_parity);

/* fragment.c */

typedef struct {
    uint8_t matrix, k, m;
    uint8_t sub_blocks, generator; /* 0 except under LESS */
} sp_scheme;

enum sp_fault {
    SP_VALID,
    SP_NO_HEADER,
    SP_NOT_A_FRAGMENT,
    SP_BAD_VERSION,
    SP_BAD_HEADER,
    SP_BAD_SIZE,
    SP_BAD_BLOCK
};

void sp_verify(sp_spans fragments, size_t count, bool payloads, void *faults, void *headers);
int64_t sp_select(const sp_scheme *scheme, sp_spans fragments, size_t count, uint64_t identity,
                  void *indices, void *header);
void sp_select_many(const sp_scheme *scheme, sp_spans fragments, const size_t *counts,
                    size_t stripes, const uint64_t *identities, int64_t *lengths, void *indices,
                    void *headers);
bool sp_check_blocks(sp_spans run, uint64_t identity, uint64_t length, int index, uint64_t first);
void sp_write_checksums(sp_spans run, uint64_t identity, uint64_t length, int index,
                        uint64_t first);
void sp_write_header(const sp_scheme *scheme, uint64_t length, uint64_t identity, uint64_t previous,
                     uint64_t number, bool last, int index, void *out);
void sp_copy_payload(sp_spans run, size_t start, size_t stop, void *out, size_t at);

/* encode.c. With `borrow`, the fragments come from `allocate_owned` in vectored.c. */

uint64_t sp_encode_payloads(const sp_scheme *scheme, const sp_plan *plan,
                            sp_spans object_then_fragments, bool borrow);
uint64_t sp_write_headers(const sp_scheme *scheme, sp_spans fragments, uint64_t length,
                          uint64_t digest, uint64_t number, uint64_t previous, bool last,
                          bool borrow);
void sp_encode(const sp_scheme *scheme, const sp_plan *plan, sp_spans objects_then_fragments,
               size_t count, bool borrow);

/* decode.c */

bool sp_decode(const sp_plan *plan, sp_spans fragments, const void *header, void *object,
               bool verified);
void sp_decode_many(const sp_plan **plans, sp_spans fragments, const size_t *counts, size_t stripes,
                    const void *headers, sp_spans objects, void *failed);
bool sp_rebuild(const sp_plan *plan, sp_spans fragments, const void *header, sp_spans rebuilt);

/* pyeclib.c */

#define SP_PYECLIB_HEADER_SIZE 80

typedef struct {
    int k, m;
    uint8_t backend, checksum_type;
    uint32_t backend_version;
    bool legacy_crc;
} sp_pyeclib;

enum sp_fault sp_pyeclib_verify(const void *fragment, size_t size);
int64_t sp_pyeclib_select(const sp_pyeclib *code, sp_spans fragments, size_t count, void *indices);
void sp_pyeclib_encode(const sp_pyeclib *code, const sp_plan *plan, sp_spans object_then_fragments);
bool sp_pyeclib_decode(const sp_plan *plan, sp_spans fragments, size_t length, void *object);
bool sp_pyeclib_rebuild(const sp_pyeclib *code, const sp_plan *plan, sp_spans fragments,
                        size_t length, sp_spans rebuilt);
bool sp_pyeclib_agree(const sp_plan *plan, sp_spans sources_then_spare);
