/* Load ISA-L on a pretended aarch64 processor, with stand-ins for the mixed CRC kernels that are
 * quick and wrong, and print what became of them. Usage: mixed_crcs ISAL */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

static unsigned long instructions;
static const char *absent;
static bool called;

static unsigned wrong_crc(void) { return called = true; }

static void *find(void *library, const char *name) {
    if (!strcmp(name, absent)) return NULL;
    return strstr(name, "_mix_") ? wrong_crc : dlsym(library, name);
}

#define getauxval(type) instructions
#define dlsym find
#include "isal.c"

static void load(const char *path, const char *name, unsigned long lacks, const char *symbol) {
    instructions = ~lacks, absent = symbol, called = false;
    const char *failure = sp_load_isal(path);
    bool kept = memcmp(&isal, &isal_in_cache, sizeof isal);
    printf("%s: %scalled, %skept\n", failure ? failure : name, called ? "" : "not ",
           kept ? "" : "not ");
}

int main(int argc, char **argv) {
    load(argv[1], "no CRC32", HWCAP_CRC32, "");
    load(argv[1], "no PMULL", HWCAP_PMULL, "");
    load(argv[1], "no crc32c symbol", 0, "crc32c_mix_default");
    load(argv[1], "no crc32 symbol", 0, "crc32_mix_default");
    load(argv[1], "wrong answers", 0, "");
}
