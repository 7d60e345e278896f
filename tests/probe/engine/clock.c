/* Preloaded, it moves the wall clock by the seconds that the link $CLOCK_SHIFT points to. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    char seconds[32] = "";
    int failed = syscall(SYS_clock_gettime, clock, time);
    if (!failed && clock == CLOCK_REALTIME && readlink(getenv("CLOCK_SHIFT"), seconds, 31) > 0)
        time->tv_sec += atol(seconds);
    return failed;
}
