/* What tasks need of the system: forked workers, their messages, and Ctrl-C while they run. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/threads.h"
#include "bind/interrupt.h"
#include "bind/value.h"

static const char CHANNEL[] = "nadir.channel", SHIELD[] = "nadir.shield";

typedef struct {
    int socket;  /* -1 once closed */
    pid_t child; /* 0 at the worker's end */
} channel;

static channel *check_channel(lua_State *L)
{
    return luaL_checkudata(L, 1, CHANNEL);
}

/* Asks a worker to end its commands and then itself. Nothing else that nadir links uses this signal. */
#define ABANDON SIGUSR2

/* A command has this many pauses after SIGTERM, to tidy up, and as many again after SIGKILL. */
enum { GRACE_PAUSES = 50, PAUSE_MILLISECONDS = 10 };

static char list_of_children[64]; /* its path, which a signal handler could not format */

static void signal_children(int number)
{
    int list = open(list_of_children, O_RDONLY);
    pid_t child = 0;
    for (char digit; read(list, &digit, 1) == 1; child = digit == ' ' ? 0 : 10 * child + (digit - '0'))
        if (digit == ' ' && child > 0)
            kill(child, number);
    close(list);
}

/* A worker adopts its orphans, so ending its children again and again reaches every descendant. A process group would
 * be simpler, but would cut commands off from the terminal and from Ctrl-Z. */
static void abandon_task(int number)
{
    (void)number;
    for (int pause = 0; pause < 2 * GRACE_PAUSES; pause++) {
        signal_children(pause < GRACE_PAUSES ? SIGTERM : SIGKILL);
        pid_t ended;
        while ((ended = waitpid(-1, NULL, WNOHANG)) > 0)
            continue;
        if (ended < 0)
            break;
        poll(NULL, 0, PAUSE_MILLISECONDS);
    }
    _exit(EXIT_FAILURE);
}

static void reopen_if_read_only(int folder, const char *name)
{
    int descriptor = (int)strtol(name, NULL, 10);
    struct stat about;
    if (descriptor <= STDERR_FILENO || (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY ||
        fstat(descriptor, &about) != 0 || !S_ISREG(about.st_mode))
        return;
    int own = openat(folder, name, O_RDONLY);
    if (own < 0)
        return;
    lseek(own, lseek(descriptor, 0, SEEK_CUR), SEEK_SET);
    dup3(own, descriptor, fcntl(descriptor, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
    close(own);
}

/* Processes share the position in an inherited file, so that one's read would move another's. */
static void take_own_file_positions(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        reopen_if_read_only(dirfd(folder), entry->d_name);
    closedir(folder);
}

static void become_worker(pid_t parent)
{
    snprintf(list_of_children, sizeof list_of_children, "/proc/self/task/%d/children", (int)getpid());
    struct sigaction abandoning = {.sa_handler = abandon_task};
    sigfillset(&abandoning.sa_mask);
    sigaction(ABANDON, &abandoning, NULL);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigset_t only_abandon;
    sigemptyset(&only_abandon);
    sigaddset(&only_abandon, ABANDON);
    pthread_sigmask(SIG_UNBLOCK, &only_abandon, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (prctl(PR_SET_PDEATHSIG, ABANDON) != 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    nd_interrupted = 0;
    nd_use_one_thread();
    take_own_file_positions();
}

/* core.fork() -> a channel to the other process, and whether this is the worker; or nil, message.
 * A worker keeps to one thread, leaves Ctrl-C to its parent, and dies with it, as do its commands. */
static int l_fork(lua_State *L)
{
    channel *c = lua_newuserdatauv(L, sizeof *c, 0);
    *c = (channel){-1, 0};
    luaL_setmetatable(L, CHANNEL);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return luaL_fileresult(L, false, NULL);
    pid_t parent = getpid();
    fflush(NULL);
    pid_t child = fork();
    close(ends[child != 0]);
    *c = (channel){ends[child == 0], child > 0 ? child : 0};
    if (child < 0)
        return luaL_fileresult(L, false, NULL);
    if (child == 0)
        become_worker(parent);
    lua_pushboolean(L, child == 0);
    return 2;
}

static bool transfer(int socket, void *bytes, size_t length, bool sending)
{
    for (char *at = bytes, *end = at + length; at < end;) {
        ssize_t moved =
            sending ? send(socket, at, (size_t)(end - at), MSG_NOSIGNAL) : recv(socket, at, (size_t)(end - at), 0);
        if (moved == 0 || (moved < 0 && errno != EINTR))
            return false;
        at += moved > 0 ? moved : 0;
    }
    return true;
}

typedef struct {
    size_t length;
    size_t lost_output; /* 1 once the sender's standard output has failed; this wide so that there is no padding */
} header;

/* Reading a stream that is only for writing sets its error flag, which decides the exit status. */
static void mark_output_lost(void)
{
    (void)fgetc(stdout);
}

/* channel:send(text) -> false where the other end has gone. */
static int l_send(lua_State *L)
{
    const channel *c = check_channel(L);
    header head = {.lost_output = ferror(stdout) != 0};
    luaL_checklstring(L, 2, &head.length);
    lua_pushlstring(L, (const char *)&head, sizeof head);
    lua_pushvalue(L, 2);
    lua_concat(L, 2);
    lua_pushboolean(L, transfer(c->socket, (char *)lua_tostring(L, -1), sizeof head + head.length, true));
    return 1;
}

/* channel:receive() -> the next message; nil where the other end has gone */
static int l_receive(lua_State *L)
{
    const channel *c = check_channel(L);
    header head;
    luaL_Buffer buffer;
    if (!transfer(c->socket, &head, sizeof head, false) ||
        !transfer(c->socket, luaL_buffinitsize(L, &buffer, head.length), head.length, false))
        return 0;
    if (head.lost_output)
        mark_output_lost();
    luaL_pushresultsize(&buffer, head.length);
    return 1;
}

/* channel:close(is_idle) -> how the worker ended. One that still runs is killed; unless idle, with its commands. */
static int l_close(lua_State *L)
{
    channel *c = check_channel(L);
    int status = 0;
    /* Workers inherit their elders' channels, but not the right to end them. */
    if (c->child > 0 && waitpid(c->child, &status, WNOHANG) == 0) {
        kill(c->child, lua_toboolean(L, 2) ? SIGKILL : ABANDON);
        kill(c->child, SIGCONT);
        while (waitpid(c->child, &status, 0) < 0 && errno == EINTR)
            continue;
    }
    if (c->socket >= 0)
        close(c->socket);
    *c = (channel){-1, 0};
    lua_pushfstring(L, WIFSIGNALED(status) ? "signal %d" : "exit status %d",
                    WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    return 1;
}

/* core.wait_for(channels, seconds) -> the positions of those with something to receive */
static int l_wait_for(lua_State *L)
{
    size_t count = (size_t)luaL_len(L, 1);
    int milliseconds = (int)(1000 * luaL_checknumber(L, 2));
    struct pollfd *watched = lua_newuserdatauv(L, count * sizeof *watched, 0);
    for (size_t k = 0; k < count; k++) {
        lua_geti(L, 1, (lua_Integer)k + 1);
        watched[k] =
            (struct pollfd){.fd = ((const channel *)luaL_checkudata(L, -1, CHANNEL))->socket, .events = POLLIN};
        lua_pop(L, 1);
    }
    bool any = poll(watched, count, milliseconds) > 0;
    lua_newtable(L);
    for (size_t k = 0; any && k < count; k++)
        if (watched[k].revents) {
            lua_pushinteger(L, (lua_Integer)k + 1);
            lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
        }
    return 1;
}

/* core.flush_files() -> why some file could not be written, if so. The standard output keeps its own error flag. */
static int l_flush_files(lua_State *L)
{
    fflush(stdout);
    if (fflush(NULL) == 0)
        return 0;
    lua_pushstring(L, strerror(errno));
    return 1;
}

/* core.end_worker(): leaves without the parent's exit handlers and finalisers. */
static int l_end_worker(lua_State *L)
{
    (void)L;
    fflush(NULL);
    _exit(EXIT_SUCCESS);
}

/* core.shield() -> a to-be-closed value. Until it closes, Ctrl-C only sets core.interrupted(). */
static int l_shield(lua_State *L)
{
    *(bool *)lua_newuserdatauv(L, sizeof(bool), 0) = true;
    luaL_setmetatable(L, SHIELD);
    nd_catch_interrupts();
    return 1;
}

static int l_lower_shield(lua_State *L)
{
    bool *raised = luaL_checkudata(L, 1, SHIELD);
    if (*raised)
        nd_release_interrupts();
    *raised = false;
    return 0;
}

static int l_interrupted(lua_State *L)
{
    lua_pushboolean(L, nd_interrupted);
    return 1;
}

/* core.interruptible(handler, f, ...): xpcall, which Ctrl-C ends even behind a shield. */
static int l_interruptible(lua_State *L)
{
    luaL_checkany(L, 2);
    lua_pushboolean(L, nd_interruptible_pcall(L, lua_gettop(L) - 2, 1, 1) == LUA_OK);
    lua_insert(L, -2);
    return 2;
}

void nd_open_process(lua_State *L)
{
    static const luaL_Reg channel_methods[] = {
        {"send", l_send}, {"receive", l_receive}, {"close", l_close}, {"__gc", l_close}, {NULL, NULL}};
    static const luaL_Reg shield_methods[] = {{"__close", l_lower_shield}, {"__gc", l_lower_shield}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"fork", l_fork},
                                         {"wait_for", l_wait_for},
                                         {"flush_files", l_flush_files},
                                         {"end_worker", l_end_worker},
                                         {"shield", l_shield},
                                         {"interrupted", l_interrupted},
                                         {"interruptible", l_interruptible},
                                         {NULL, NULL}};
    nd_new_class(L, CHANNEL, channel_methods);
    nd_new_class(L, SHIELD, shield_methods);
    nd_add_functions(L, functions);
}
