#include "host/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The errno of a flush that failed, or 0. */
static int flush_error;

void nd_flush_streams(void)
{
    if (fflush(NULL) != 0)
        flush_error = errno;
}

static void report_lost_output(int status, void *unused)
{
    (void)unused;
    nd_flush_streams();
    if (flush_error)
        fprintf(stderr, "nadir: some output could not be written: %s\n", strerror(flush_error));
    else if (ferror(stdout))
        fputs("nadir: some of the standard output could not be written\n", stderr);
    if (status == EXIT_SUCCESS && (flush_error || ferror(stdout)))
        _exit(EXIT_FAILURE);
}

void nd_guard_streams(void)
{
    /* open gives the lowest free descriptor, and the wrong direction makes every use of it fail. */
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    on_exit(report_lost_output, NULL);
}

typedef struct {
    bool on, midway;
} warning_state;

static void write_warning(void *data, const char *piece, int continues)
{
    warning_state *state = data;
    if (!state->midway && !continues && *piece == '@') {
        state->on = strcmp(piece, "@on") == 0 || (state->on && strcmp(piece, "@off") != 0);
    } else if (state->on) {
        fflush(stdout);
        fprintf(stderr, "%s%s%s", state->midway ? "" : "Lua warning: ", piece, continues ? "" : "\n");
    }
    state->midway = continues;
}

void nd_show_warnings(lua_State *L)
{
    static warning_state state;
    lua_setwarnf(L, write_warning, &state);
}
