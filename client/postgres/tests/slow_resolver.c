// For the tests: a getaddrinfo, loaded by LD_PRELOAD, that is as slow as a test wants. Asked for
// collector.test, it creates the file `asked`, and waits for the file `answer` to hold a numeric
// address. Any other word there makes it fail. The files are beside the server's data directory.

#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                struct addrinfo **result) {
    __typeof__(getaddrinfo) *next = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!host || strcmp(host, "collector.test") != 0)
        return next(host, port, hints, result);

    close(creat("../asked", 0644));
    char answer[64] = "";
    for (;;) {
        int file = open("../answer", O_RDONLY);
        if (file >= 0) {
            ssize_t len = read(file, answer, sizeof answer - 1);
            close(file);
            if (len > 0)
                break;
        }
        usleep(10000);
    }
    struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
    return next(answer, port, &numeric, result);
}
