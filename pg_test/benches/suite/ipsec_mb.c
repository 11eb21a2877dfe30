/* Prints the nanoseconds that Intel's multi-buffer SHA-256 takes for two compressions, in bulk. */
#include <intel-ipsec-mb.h>
#include <stdio.h>
#include <time.h>

enum { BLOCKS = 512, JOBS = 48 };

/* Negative if a job failed. */
static double
measure(IMB_MGR *manager)
{
	/* With its padding, each message is BLOCKS blocks. */
	static const uint8_t message[64 * BLOCKS - 9];
	static uint8_t digests[JOBS][32];
	struct timespec start, end;
	int			done = 0;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int index = 0; index < JOBS; index++)
	{
		IMB_JOB    *job = IMB_GET_NEXT_JOB(manager);

		*job = (IMB_JOB) {
			.cipher_mode = IMB_CIPHER_NULL, .cipher_direction = IMB_DIR_ENCRYPT,
			.chain_order = IMB_ORDER_HASH_CIPHER, .hash_alg = IMB_AUTH_SHA_256,
			.src = message, .msg_len_to_hash_in_bytes = sizeof(message),
			.auth_tag_output = digests[index], .auth_tag_output_len_in_bytes = 32,
		};
		for (job = IMB_SUBMIT_JOB(manager); job; job = IMB_GET_COMPLETED_JOB(manager))
			done += job->status == IMB_STATUS_COMPLETED;
	}
	for (const IMB_JOB *job; (job = IMB_FLUSH_JOB(manager));)
		done += job->status == IMB_STATUS_COMPLETED;
	clock_gettime(CLOCK_MONOTONIC, &end);
	if (done != JOBS)
		return -1;
	return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) * 2 / JOBS / BLOCKS;
}

int
main(void)
{
	IMB_MGR    *manager = alloc_mb_mgr(0);
	double		time;

	init_mb_mgr_auto(manager, NULL);
	/* The first run warms the caches. */
	measure(manager);
	time = measure(manager);
	printf("%f\n", time);
	return time < 0;
}
