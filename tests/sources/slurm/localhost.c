/* Preloaded, this calls the machine localhost. Slurm listens on every address, or on that of the machine's name. */
#include <stdio.h>

int gethostname(char *name, size_t size) {
    snprintf(name, size, "localhost");
    return 0;
}
