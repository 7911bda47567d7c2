/* What lua/nadir needs of the operating system and stock Lua lacks. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/threads.h"
#include "bind/bind.h"
#include "linalg/blas_memory.h"
#include "linalg/kernels.h"

static int l_clock(lua_State *L)
{
    lua_pushnumber(L, nd_clock());
    return 1;
}

/* core.hardware() -> the number of threads, and the name of the kernels in use */
static int l_hardware(lua_State *L)
{
    lua_pushinteger(L, nd_thread_count());
    lua_pushstring(L, nd_simd()->name);
    return 2;
}

/* core.terminal(descriptor) -> its width, or nil where it is no terminal */
static int l_terminal(lua_State *L)
{
    int descriptor = (int)luaL_checkinteger(L, 1);
    struct winsize size;
    if (!isatty(descriptor))
        return 0;
    lua_pushinteger(L, ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80);
    return 1;
}

static FILE *check_file(lua_State *L, int index)
{
    const luaL_Stream *stream = luaL_checkudata(L, index, LUA_FILEHANDLE);
    luaL_argcheck(L, stream->closef, index, "the file is closed");
    return stream->f;
}

/* core.spawn(words, input, output, errors) -> the command's exit status; or nil, message. No shell is involved. */
static int l_spawn(lua_State *L)
{
    enum { MOST_WORDS = 8 };
    char *arguments[MOST_WORDS + 1] = {0};
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 4);
    for (int k = 0; k < MOST_WORDS && lua_rawgeti(L, 1, k + 1) == LUA_TSTRING; k++)
        arguments[k] = (char *)lua_tostring(L, -1);
    if (!arguments[0] || lua_rawlen(L, 1) > MOST_WORDS)
        return luaL_argerror(L, 1, "too few or too many words");
    const int descriptors[] = {fileno(check_file(L, 2)), fileno(check_file(L, 3)), fileno(check_file(L, 4))};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int k = 0; k < 3; k++)
        posix_spawn_file_actions_adddup2(&actions, descriptors[k], k);
    pid_t child;
    errno = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    bool started = errno == 0;
    posix_spawn_file_actions_destroy(&actions);
    int status = 0;
    while (started && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!started)
        return luaL_fileresult(L, false, arguments[0]);
    lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return 1;
}

/* core.list_folder(path) -> the names in it, with a slash after those of folders; or nil, message */
static int l_list_folder(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    lua_newtable(L);
    DIR *folder = opendir(path);
    if (!folder)
        return luaL_fileresult(L, false, path);
    lua_Integer count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat about;
        bool is_folder =
            fstatat(dirfd(folder), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(about.st_mode);
        lua_pushfstring(L, "%s%s", entry->d_name, is_folder ? "/" : "");
        lua_rawseti(L, -2, ++count);
    }
    closedir(folder);
    return 1;
}

/* core.program() -> the path of the running program */
static int l_program(lua_State *L)
{
    char path[PATH_MAX];
    lua_pushstring(L, realpath("/proc/self/exe", path) ? path : "");
    return 1;
}

static int l_make_folder(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    return luaL_fileresult(L, mkdir(path, 0777) == 0 || errno == EEXIST, path);
}

void nd_open_system(lua_State *L)
{
    static const luaL_Reg functions[] = {{"clock", l_clock},
                                         {"hardware", l_hardware},
                                         {"program", l_program},
                                         {"terminal", l_terminal},
                                         {"spawn", l_spawn},

                                         {"list_folder", l_list_folder},
                                         {"make_folder", l_make_folder},
                                         {NULL, NULL}};
    if (!nd_reserve_blas_memory())
        luaL_error(L,
                   "not enough memory: the limit (ulimit -v or -d) leaves no room for the 128 MB that OpenBLAS needs");
    nd_add_functions(L, functions);
}
