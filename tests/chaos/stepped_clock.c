/* Preloaded into PostgreSQL, this adds the seconds in the file STEPPED_CLOCK to the time of day.
 *
 * PostgreSQL asks the time in a signal handler, so nothing here may lock or allocate once it is loaded.
 * libfaketime does both to read its file, and now and then leaves a backend hung with all its locks.
 */

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *offset;

__attribute__((constructor)) static void map_the_offset(void) {
    int file = open(getenv("STEPPED_CLOCK"), O_RDONLY);
    offset = mmap(NULL, sizeof *offset, PROT_READ, MAP_SHARED, file, 0);
    if (offset == MAP_FAILED) {
        perror("STEPPED_CLOCK");
        exit(EXIT_FAILURE);
    }
    close(file);
}

static struct timeval stepped_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (struct timeval){now.tv_sec + *offset, now.tv_nsec / 1000};
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    *now = stepped_now();
    return 0;
}

time_t time(time_t *also) {
    time_t now = stepped_now().tv_sec;
    if (also) *also = now;
    return now;
}
