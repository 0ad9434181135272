// Loads the library named in the first argument, leaves an event with its thread, unloads it,
// and waits for the end of standard input.

#include <assert.h>
#include <cmdstat.h>
#include <dlfcn.h>
#include <stdio.h>

#define LOADED(name) (__extension__(__typeof__(name) *) dlsym(library, #name))

int main(int argc, char **argv) {
    assert(argc == 2);
    void *library = dlopen(argv[1], RTLD_NOW);
    assert(library);
    cmdstat_client *client = LOADED(cmdstat_open)(NULL, NULL, 0);
    cmdstat_event event = {.size = sizeof event, .command = CMDSTAT_LITERAL("SELECT 1")};
    LOADED(cmdstat_record)(LOADED(cmdstat_backend_open)(client, NULL), &event);
    assert(dlclose(library) == 0);
    getchar();
    return 0;
}
