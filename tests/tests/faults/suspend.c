/* Puts the wall clock and the boot clock ahead of the monotonic one, as a suspend does: by a second
 * for each byte in the file that SLEPT names. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    struct stat slept;
    int result = syscall(SYS_clock_gettime, clock, time);
    if ((clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME) && stat(getenv("SLEPT"), &slept) == 0)
        time->tv_sec += slept.st_size;
    return result;
}
