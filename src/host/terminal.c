#include "host/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <readline/history.h>
#include <readline/readline.h>

#include "base/threads.h"

/* Signal handlers and readline's callbacks take no argument of ours. */
static lua_State *volatile running;
static volatile sig_atomic_t interrupted, leaving;
static volatile double interrupted_at;
static lua_State *completing;
static char *entered;
static bool line_ended;

/* It stays armed until terminal.call returns, so that a loop around a pcall cannot swallow the error. */
static void break_out(lua_State *L, lua_Debug *frame)
{
    (void)frame;
    if (interrupted && running) {
        lua_pushliteral(L, "interrupted");
        lua_error(L);
    }
    lua_sethook(L, NULL, 0, 0);
}

/* A second Ctrl-C kills what the first could not stop, such as a coroutine or a long C call. */
static void on_interrupt(int number)
{
    if (interrupted && running && nd_clock() - interrupted_at > 0.25) {
        signal(number, SIG_DFL);
        raise(number);
    }
    interrupted_at = interrupted ? interrupted_at : nd_clock();
    interrupted = true;
    if (running)
        lua_sethook(running, break_out, LUA_MASKCOUNT, 1);
}

static int add_near_names(lua_State *L)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_getfield(L, -1, "nadir.tools.misspelling");
    lua_getfield(L, -1, "explain");
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    return 1;
}

static int describe_error(lua_State *L)
{
    bool was_interrupted = interrupted;
    interrupted = false;
    const char *message = lua_tostring(L, 1);
    if (!message)
        message = luaL_callmeta(L, 1, "__tostring") && lua_isstring(L, -1)
                      ? lua_tostring(L, -1)
                      : lua_pushfstring(L, "(error object is a %s value)", luaL_typename(L, 1));
    if (was_interrupted || strstr(message, "\nstack traceback:") || !lua_checkstack(L, 10)) {
        lua_pushstring(L, message);
        return 1;
    }
    lua_pushcfunction(L, add_near_names);
    lua_pushstring(L, message);
    bool is_explained = lua_pcall(L, 1, 1, 0) == LUA_OK && lua_isstring(L, -1);
    luaL_traceback(L, L, is_explained ? lua_tostring(L, -1) : message, 1);
    return 1;
}

/* terminal.call(f, ...): pcall that Ctrl-C can end, and whose error is text with a traceback. */
static int l_call(lua_State *L)
{
    lua_pushcfunction(L, describe_error);
    lua_insert(L, 1);
    interrupted = false;
    running = L;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 1);
    running = NULL;
    lua_pushboolean(L, status == LUA_OK);
    lua_replace(L, 1);
    return lua_gettop(L);
}

/* The completer is at stack index 2 of terminal.read_line, and its list of matches goes above it. */
static char *next_match(const char *word, int state)
{
    static lua_Integer position;
    lua_State *L = completing;
    if (state == 0) {
        lua_settop(L, 2);
        lua_pushvalue(L, 2);
        lua_pushstring(L, word);
        lua_pushlstring(L, rl_line_buffer, (size_t)rl_point - strlen(word));
        lua_pcall(L, 2, 1, 0);
        position = 0;
    }
    rl_attempted_completion_over = true;
    rl_completion_append_character = '\0';
    if (!lua_istable(L, 3) || lua_rawgeti(L, 3, ++position) != LUA_TSTRING)
        return NULL;
    char *match = strdup(lua_tostring(L, -1));
    lua_pop(L, 1);
    return match;
}

static void on_line(char *line)
{
    entered = line;
    line_ended = true;
    rl_callback_handler_remove();
}

/* Readline has the terminal in raw mode, which must be undone before any of these stops or ends the process. */
static const int LEAVING[] = {SIGTSTP, SIGTERM, SIGQUIT, SIGHUP};
enum { LEAVING_COUNT = sizeof LEAVING / sizeof *LEAVING };

static void on_leaving(int number)
{
    leaving = number;
}

/* Lets the signal do what it would have done; after Ctrl-Z and `fg`, takes up the line where it was. */
static void leave_and_return(int number)
{
    sigset_t just_this;
    sigemptyset(&just_this);
    sigaddset(&just_this, number);
    rl_cleanup_after_signal();
    fflush(stdout);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &just_this, NULL);
    sigprocmask(SIG_BLOCK, &just_this, NULL);
    sigaction(number, &(struct sigaction){.sa_handler = on_leaving}, NULL);
    rl_reset_after_signal();
    rl_forced_update_display();
}

/* Feeds readline until the line ends or Ctrl-C comes. Signals arrive only while it waits, so none is missed. */
static void await_line(const char *prompt)
{
    struct sigaction before[LEAVING_COUNT];
    sigset_t caught, unblocked;
    sigemptyset(&caught);
    sigaddset(&caught, SIGINT);
    for (int k = 0; k < LEAVING_COUNT; k++)
        sigaddset(&caught, LEAVING[k]);
    sigprocmask(SIG_BLOCK, &caught, &unblocked);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    for (int k = 0; k < LEAVING_COUNT; k++)
        if (sigaction(LEAVING[k], NULL, &before[k]) == 0 && before[k].sa_handler == SIG_DFL)
            sigaction(LEAVING[k], &(struct sigaction){.sa_handler = on_leaving}, NULL);
    interrupted = line_ended = false;
    rl_callback_handler_install(prompt, on_line);
    while (!line_ended && !interrupted) {
        leaving = 0;
        if (ppoll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, NULL, &unblocked) > 0 || errno != EINTR)
            rl_callback_read_char();
        if (leaving)
            leave_and_return(leaving);
    }
    if (!line_ended) {
        rl_free_line_state();
        rl_callback_sigcleanup();
        rl_callback_handler_remove();
    }
    for (int k = 0; k < LEAVING_COUNT; k++)
        sigaction(LEAVING[k], &before[k], NULL);
    sigprocmask(SIG_SETMASK, &unblocked, NULL);
}

/* terminal.read_line(prompt, complete) -> the line; false after Ctrl-C; nil at the end of input */
static int l_read_line(lua_State *L)
{
    const char *prompt = luaL_checkstring(L, 1);
    lua_settop(L, 2);
    completing = L;
    entered = NULL;
    rl_readline_name = "nadir";
    rl_catch_signals = false;
    rl_completion_entry_function = next_match;
    rl_completer_word_break_characters = " \t\n\"'`,;=+-*/^%<>~#&|(){}[]";
    /* Readline would close a string after any sole match, even a folder. */
    rl_basic_quote_characters = "";
    await_line(prompt);
    if (!line_ended) {
        lua_pushboolean(L, false);
        return 1;
    }
    lua_pushstring(L, entered);
    free(entered);
    return 1;
}

/* terminal.remember(entry): Up will recall it. */
static int l_remember(lua_State *L)
{
    add_history(luaL_checkstring(L, 1));
    return 0;
}

/* terminal.append(path, text) -> whether it was written. One write lets runs share the file, and a new one is private.
 */
static int l_append(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 2, &length);
    int file = open(luaL_checkstring(L, 1), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    lua_pushboolean(L, file >= 0 && write(file, text, length) == (ssize_t)length);
    if (file >= 0)
        close(file);
    return 1;
}

int nd_open_terminal(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"call", l_call}, {"read_line", l_read_line}, {"remember", l_remember}, {"append", l_append}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
