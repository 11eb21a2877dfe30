/*
 * Has a program read its PAM service from the folder that PG_TEST_PAM names, when it is in LD_PRELOAD. So the tests
 * leave /etc/pam.d alone.
 */
#include <stdlib.h>

extern int	pam_start_confdir(const char *service, const char *user, const void *conversation, const char *folder,
							  void *handle);

int
pam_start(const char *service, const char *user, const void *conversation, void *handle)
{
	return pam_start_confdir(service, user, conversation, getenv("PG_TEST_PAM"), handle);
}
