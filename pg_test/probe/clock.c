/*
 * Sets a server's clock ahead, when it is in LD_PRELOAD.
 *
 * PG_TEST_CLOCK names a file with a number of seconds, which a test may change at any time.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *seconds_ahead;

__attribute__((constructor))
static void
map_file(void)
{
	int			file = open(getenv("PG_TEST_CLOCK"), O_RDONLY);

	seconds_ahead = mmap(NULL, sizeof(int64_t), PROT_READ, MAP_SHARED, file, 0);
	if (seconds_ahead == MAP_FAILED)
		abort();
	close(file);
}

int
gettimeofday(struct timeval *restrict time, void *restrict zone)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	time->tv_sec = now.tv_sec + (seconds_ahead ? *seconds_ahead : 0);
	time->tv_usec = now.tv_nsec / 1000;
	return 0;
}
