// Reads kernels' parameters from compiled code, such as PyTorch's and Triton's.
#include "fake.h"
#include <elf.h>

struct entry { uint16_t kind, version; uint32_t header; u64 bytes; uint32_t packed, unused[2], arch; u64 rest[3], unpacked; };
enum { CUBIN = 2, SIZED = 4, PARAMETER = 0x17, LARGE_PARAMETER = 0x45 };

char *unpack_cubin(char *image) {
    for (char *at = image + 16, *end = at + *(u64 *)(image + 8); at + sizeof(struct entry) <= end;) {
        struct entry *entry = (struct entry *)at;
        if (entry->kind != 1 && entry->kind != CUBIN) break;
        if (entry->kind == CUBIN && entry->arch == 90 && !memcmp(at + entry->header, "\x28\xb5\x2f\xfd", 4)) {
            u64 (*unpack)(void *, u64, void *, u64) = dlsym(dlopen("libzstd.so.1", RTLD_NOW), "ZSTD_decompress");
            char *cubin = malloc(entry->unpacked);
            return unpack(cubin, entry->unpacked, at + entry->header, entry->packed) == entry->unpacked ? cubin : 0;
        }
        at += entry->header + entry->bytes;
    }
    return 0;
}

int read_parameters(char *cubin, struct function *function) {
    Elf64_Ehdr *file = (Elf64_Ehdr *)cubin;
    Elf64_Shdr *sections = (Elf64_Shdr *)(cubin + file->e_shoff);
    for (Elf64_Shdr *section = sections; section < sections + file->e_shnum; section++) {
        char *name = cubin + sections[file->e_shstrndx].sh_offset + section->sh_name;
        if (strncmp(name, ".nv.info.", 9) || strcmp(name + 9, function->name)) continue;
        // Each note is a format, an attribute and two bytes, which may be the length of what follows.
        for (unsigned char *note = (unsigned char *)cubin + section->sh_offset, *end = note + section->sh_size; note < end;) {
            uint16_t *halves = (uint16_t *)note;
            if (note[1] == PARAMETER || note[1] == LARGE_PARAMETER) {
                int index = halves[4];
                function->offsets[index] = halves[5];
                function->sizes[index] = note[1] == PARAMETER ? halves[7] >> 2 : halves[6];
                if (index >= function->count) function->count = index + 1;
            }
            note += 4 + (note[0] == SIZED ? halves[1] : 0);
        }
        return 1;
    }
    return 0;
}
