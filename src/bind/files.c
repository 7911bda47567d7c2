/* Writes whole files, so that a failure leaves the old one whole, and tells when files have changed. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "bind/bind.h"

enum { MOST_LINKS = 40 /* as in Linux */, MOST_DRAFTS = 10000 };

typedef struct {
    const char *bytes;
    size_t length;
} content;

static bool write_content(int descriptor, content rest)
{
    while (rest.length > 0) {
        ssize_t written = write(descriptor, rest.bytes, rest.length);
        if (written < 0 && errno != EINTR)
            return false;
        rest.bytes += written > 0 ? written : 0;
        rest.length -= written > 0 ? (size_t)written : 0;
    }
    return true;
}

/* With the last slash. */
static size_t folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

static const char *push_sibling(lua_State *L, const char *path, const char *name)
{
    lua_pushlstring(L, path, folder_length(path));
    lua_pushstring(L, name);
    lua_concat(L, 2);
    return lua_tostring(L, -1);
}

/* Whether the path is an entry of /proc/self/fd, where /dev/stdout and /dev/fd lead. */
static bool names_descriptor(lua_State *L, const char *path)
{
    char folder[PATH_MAX], own[PATH_MAX];
    bool same = realpath(push_sibling(L, path, "."), folder) && realpath("/proc/self/fd", own) && !strcmp(folder, own);
    lua_pop(L, 1);
    return same;
}

/* The end of a chain of links, which need not exist, or NULL. It stops at one of our own descriptors, and sets that. */
static const char *follow_links(lua_State *L, const char *path, int *descriptor)
{
    luaL_checkstack(L, MOST_LINKS + LUA_MINSTACK, NULL);
    for (int links = 0; links < MOST_LINKS; links++) {
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0)
            return path;
        if (names_descriptor(L, path)) {
            *descriptor = (int)strtol(path + folder_length(path), NULL, 10);
            return path;
        }
        target[length] = '\0';
        path = push_sibling(L, target[0] == '/' ? "" : path, target);
    }
    errno = ELOOP;
    return NULL;
}

/* A regular file's room is claimed first, so that a full disk does not leave half of it. */
static bool overwrite(const char *path, bool regular, content fresh)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    off_t length = (off_t)fresh.length;
    bool has_room =
        !regular || length == 0 || fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, length) == 0 || errno == EOPNOTSUPP;
    bool done = has_room && write_content(descriptor, fresh) &&
                (!regular || (ftruncate(descriptor, length) == 0 && fsync(descriptor) == 0));
    return close(descriptor) == 0 && done;
}

/* A name may be taken by a run that was killed, or by one in another container, so it is passed over and left alone. */
static int open_draft(lua_State *L, const char *path, mode_t mode, const char **draft)
{
    for (int attempt = 0; attempt < MOST_DRAFTS; attempt++) {
        *draft = push_sibling(L, path, lua_pushfstring(L, ".nadir-%d-%d.part", (int)getpid(), attempt));
        int descriptor = open(*draft, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, mode);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
        lua_pop(L, 2);
    }
    errno = EEXIST;
    return -1;
}

/* `old` is NULL for a new file. */
static bool replace_by_draft(lua_State *L, const char *path, const struct stat *old, content fresh)
{
    const char *draft;
    int descriptor = open_draft(L, path, old ? 0600 : 0666, &draft);
    if (descriptor < 0)
        return false;
    bool alike =
        !old || (fchown(descriptor, old->st_uid, old->st_gid) == 0 && fchmod(descriptor, old->st_mode & 07777) == 0);
    bool done = alike && write_content(descriptor, fresh) && fsync(descriptor) == 0;
    done = close(descriptor) == 0 && done && rename(draft, path) == 0;
    int cause = errno;
    if (!done)
        unlink(draft);
    errno = cause;
    return done;
}

static bool write_file(lua_State *L, const char *given, content fresh)
{
    int descriptor = -1;
    const char *path = follow_links(L, given, &descriptor);
    if (!path)
        return false;
    if (descriptor >= 0)
        return fflush(NULL) == 0 && write_content(descriptor, fresh);
    struct stat old;
    if (stat(given, &old) != 0)
        return errno == ENOENT && replace_by_draft(L, path, NULL, fresh);
    if (!S_ISREG(old.st_mode) || old.st_nlink > 1)
        return overwrite(given, S_ISREG(old.st_mode), fresh);
    if (access(path, W_OK) != 0)
        return false;
    if (replace_by_draft(L, path, &old, fresh))
        return true;
    /* No draft can stand in for a file in a closed folder, another user's, or one that is mounted on its own. */
    bool irreplaceable = errno == EACCES || errno == EPERM || errno == EINVAL || errno == EROFS || errno == EBUSY;
    return irreplaceable && overwrite(path, true, fresh);
}

/* core.replace_file(path, bytes) -> true; or nil, message. Readers see the old file or the new, never a part, except
 * where it has other names or cannot be replaced. Links are followed, and a stream or device is simply written. */
static int l_replace_file(lua_State *L)
{
    content fresh;
    const char *path = luaL_checkstring(L, 1);
    fresh.bytes = luaL_checklstring(L, 2, &fresh.length);
    return luaL_fileresult(L, write_file(L, path, fresh), path);
}

static double in_seconds(struct timespec time)
{
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* core.file_stamp(path) -> text that changes when the file does, and the time of its last change; or nil, nil, and
 * whether something other than a plain file is there */
static int l_file_stamp(lua_State *L)
{
    struct stat about;
    bool exists = stat(luaL_checkstring(L, 1), &about) == 0;
    if (!exists || !S_ISREG(about.st_mode)) {
        lua_pushnil(L);
        lua_pushnil(L);
        lua_pushboolean(L, exists);
        return 3;
    }
    lua_pushfstring(L, "%I %I %I %I %I", (lua_Integer)about.st_dev, (lua_Integer)about.st_ino,
                    (lua_Integer)about.st_size, (lua_Integer)about.st_ctim.tv_sec, (lua_Integer)about.st_ctim.tv_nsec);
    lua_pushnumber(L, in_seconds(about.st_ctim));
    return 2;
}

/* core.file_time() -> now, on the clock of core.file_stamp */
static int l_file_time(lua_State *L)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    lua_pushnumber(L, in_seconds(now));
    return 1;
}

void nd_open_files(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"replace_file", l_replace_file}, {"file_stamp", l_file_stamp}, {"file_time", l_file_time}, {NULL, NULL}};
    nd_add_functions(L, functions);
}
