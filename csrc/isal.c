/* ISA-L is found at run time, so that the extension links against no particular copy of it. */
#include <dlfcn.h>

#include "core.h"

struct isal isal;

#define FIND(name) (*(void **)&found.name = dlsym(library, #name))

const char *sp_load_isal(const char *path) {
    struct isal found;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!(library && FIND(ec_init_tables) && FIND(ec_encode_data) && FIND(ec_encode_data_update) &&
          FIND(pq_gen) && FIND(gf_invert_matrix) && FIND(crc32_iscsi) && FIND(crc32_gzip_refl)))
        return dlerror();
    isal = found;
    return NULL;
}

bool sp_has_gfni(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("gfni");
#else
    return false;
#endif
}

bool sp_invert(const void *matrix, void *inverse, int order) {
    return isal.gf_invert_matrix(matrix, inverse, order) == 0;
}
