/* A library's handlers for `fork` and `exit` must go when it is unloaded. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    for (int round = 0; round < 3; round++) {
        void *library = dlopen("./ticks.so", RTLD_NOW), *result[16];
        void (*tick)(void *);
        if (!library || !(*(void **)&tick = dlsym(library, "_mlir_ciface_ticks"))) return 1;
        tick(result);
        if (!result[0]) return 2;
        free(result[0]);
        if (dlclose(library) != 0 || dlopen("./ticks.so", RTLD_NOW | RTLD_NOLOAD)) return 3;
        int status;
        if (fork() == 0) exit(0);
        if (wait(&status) < 0 || status != 0) return 4;
    }
    return 0;
}
