/* In LD_PRELOAD, this takes the place of the machine's syslog, and appends what it is sent to a file. */
#undef _FORTIFY_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <syslog.h>

void		__syslog_chk(int priority, int flag, const char *format, ...);

static void
append(const char *format, va_list arguments)
{
	FILE	   *file = fopen("../log.syslog", "a");

	if (file != NULL)
	{
		vfprintf(file, format, arguments);
		fclose(file);
	}
}

void
openlog(const char *name, int options, int facility)
{
}

void
syslog(int priority, const char *format, ...)
{
	va_list		arguments;

	va_start(arguments, format);
	append(format, arguments);
	va_end(arguments);
}

/* A server that was built with _FORTIFY_SOURCE calls this. */
void
__syslog_chk(int priority, int flag, const char *format, ...)
{
	va_list		arguments;

	va_start(arguments, format);
	append(format, arguments);
	va_end(arguments);
}
