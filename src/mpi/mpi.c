/* nadir.mpi: messages between the ranks of a cluster job. It is loaded only under a launcher. */
#include <fcntl.h>
#include <lauxlib.h>
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int luaopen_nadir_mpi(lua_State *L);

/* MPI counts bytes in an int, so a message goes in pieces. These are their tags. */
enum { LAST_PIECE, PIECE, ENDED };
enum { PIECE_BYTES = 1 << 20 };

static int rank, size;
static pid_t process;   /* a forked copy is no rank */
static bool *has_ended; /* for each rank */
/* The true output and errors, and where a muted rank sends them. Its errors are kept, in case it fails. */
static int spoken[2] = {-1, -1}, muted[2] = {-1, -1};

/* mpi.mute(is_muted): hides standard output and errors, or restores them. */
static int l_mute(lua_State *L)
{
    fflush(NULL);
    if (muted[0] < 0) {
        muted[0] = open("/dev/null", O_WRONLY | O_CLOEXEC);
        muted[1] = memfd_create("errors", MFD_CLOEXEC);
        for (int k = 0; k < 2; k++)
            spoken[k] = fcntl(STDOUT_FILENO + k, F_DUPFD_CLOEXEC, 0);
    }
    for (int k = 0; k < 2; k++)
        dup2(lua_toboolean(L, 1) ? muted[k] : spoken[k], STDOUT_FILENO + k);
    return 0;
}

static void report_failure(int status)
{
    char last_words[2048] = {0};
    off_t end = lseek(muted[1], 0, SEEK_END), room = sizeof last_words - 1;
    bool has_any = pread(muted[1], last_words, (size_t)room, end > room ? end - room : 0) > 0;
    dprintf(spoken[1] >= 0 ? spoken[1] : STDERR_FILENO, "nadir: rank %d ended with status %d%s\n%s", rank, status,
            has_any ? ", after:" : "", last_words);
}

static int check_descriptor(lua_State *L, int index)
{
    const luaL_Stream *stream = luaL_checkudata(L, index, LUA_FILEHANDLE);
    luaL_argcheck(L, stream->closef, index, "the file is closed");
    fflush(stream->f);
    return fileno(stream->f);
}

/* mpi.flush(): hands all buffered output to the system, where other ranks can read it. */
static int l_flush(lua_State *L)
{
    (void)L;
    fflush(NULL);
    return 0;
}

/* mpi.redirect(file, target): from now on, what is written to the file goes to the target. */
static int l_redirect(lua_State *L)
{
    return luaL_fileresult(L, dup2(check_descriptor(L, 2), check_descriptor(L, 1)) >= 0, NULL);
}

/* mpi.append(file, appends): whether each write goes to the end of the file, wherever other ranks have moved that. */
static int l_append(lua_State *L)
{
    int descriptor = check_descriptor(L, 1), others = fcntl(descriptor, F_GETFL) & ~O_APPEND;
    return luaL_fileresult(L, fcntl(descriptor, F_SETFL, others | (lua_toboolean(L, 2) ? O_APPEND : 0)) == 0, NULL);
}

/* False if no message comes in time. MPI's own wait would spin. */
static bool probe(int source, double seconds, MPI_Status *status)
{
    double deadline = MPI_Wtime() + seconds;
    int arrived = false;
    for (long pause = 1000;
         MPI_Iprobe(source, MPI_ANY_TAG, MPI_COMM_WORLD, &arrived, status) == MPI_SUCCESS && !arrived;
         pause += pause < 1000000 ? pause / 4 : 0) {
        if (MPI_Wtime() >= deadline)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
    }
    return true;
}

/* Takes the next piece from a rank, and gives its length. */
static size_t receive_piece(int source, char *piece, int room, MPI_Status *status)
{
    int length;
    MPI_Recv(piece, room, MPI_BYTE, source, MPI_ANY_TAG, MPI_COMM_WORLD, status);
    MPI_Get_count(status, MPI_BYTE, &length);
    if (status->MPI_TAG == ENDED)
        has_ended[source] = true;
    return (size_t)length;
}

/* Rank 0 and each other rank tell one another that they have ended, so that neither waits for the other's next step. */
static void finish(void)
{
    static char discarded[PIECE_BYTES];
    int first = rank == 0 ? 1 : 0, last = rank == 0 ? size - 1 : 0;
    MPI_Status status;
    fflush(NULL);
    for (int peer = first; peer <= last; peer++)
        MPI_Send(NULL, 0, MPI_BYTE, peer, ENDED, MPI_COMM_WORLD);
    for (int peer = first; peer <= last; peer++)
        while (!has_ended[peer] && probe(peer, INFINITY, &status))
            receive_piece(peer, discarded, PIECE_BYTES, &status);
    MPI_Finalize();
}

/* A rank that fails leaves without finalising, which ends the job; but it first lets rank 0 report the error. */
static void leave(int status, void *unused)
{
    (void)unused;
    if (getpid() != process)
        return;
    if (status == EXIT_SUCCESS) {
        finish();
    } else if (rank > 0) {
        sleep(2);
        report_failure(status);
    }
}

/* mpi.send(rank, text) */
static int l_send(lua_State *L)
{
    size_t length;
    int target = (int)luaL_checkinteger(L, 1);
    const char *text = luaL_checklstring(L, 2, &length);
    for (; length > PIECE_BYTES; text += PIECE_BYTES, length -= PIECE_BYTES)
        MPI_Send(text, PIECE_BYTES, MPI_BYTE, target, PIECE, MPI_COMM_WORLD);
    MPI_Send(text, (int)length, MPI_BYTE, target, LAST_PIECE, MPI_COMM_WORLD);
    return 0;
}

/* mpi.receive(seconds, source) -> text, or false from a rank that has ended, and its sender; nothing if none comes in
 * time. Without a source, any rank will do. */
static int l_receive(lua_State *L)
{
    int source = (int)luaL_optinteger(L, 2, MPI_ANY_SOURCE), length;
    MPI_Status status;
    if (!probe(source, luaL_checknumber(L, 1), &status))
        return 0;
    source = status.MPI_SOURCE;
    MPI_Get_count(&status, MPI_BYTE, &length);
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    do {
        size_t received = receive_piece(source, luaL_prepbuffsize(&buffer, (size_t)length), length, &status);
        luaL_addsize(&buffer, received);
    } while (status.MPI_TAG == PIECE);
    luaL_pushresult(&buffer);
    if (status.MPI_TAG == ENDED)
        lua_pushboolean(L, false);
    lua_pushinteger(L, source);
    return 2;
}

__attribute__((visibility("default"))) int luaopen_nadir_mpi(lua_State *L)
{
    static const luaL_Reg functions[] = {{"mute", l_mute},   {"send", l_send},         {"receive", l_receive},
                                         {"flush", l_flush}, {"redirect", l_redirect}, {"append", l_append},
                                         {NULL, NULL}};
    int started, provided;
    MPI_Initialized(&started);
    if (!started) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
        on_exit(leave, NULL);
    }
    /* A nadir that this one starts inherits the launcher's variables, but is no rank. */
    setenv("NADIR_RANK_TAKEN", "1", true);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    process = getpid();
    if (!has_ended && !(has_ended = calloc((size_t)size, sizeof *has_ended)))
        return luaL_error(L, "not enough memory");
    luaL_newlib(L, functions);
    lua_pushinteger(L, rank);
    lua_setfield(L, -2, "rank");
    lua_pushinteger(L, size);
    lua_setfield(L, -2, "size");
    return 1;
}
