/* nadir.mpi: messages between the ranks of a cluster job. It is loaded only under a launcher. */
#include <fcntl.h>
#include <lauxlib.h>
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int luaopen_nadir_mpi(lua_State *L);

static int rank;
static int spoken[2] = {-1, -1}, silence = -1; /* the true output and errors, and where a muted rank sends them */

/* mpi.mute(muted): discards standard output and errors, or restores them. */
static int l_mute(lua_State *L)
{
    fflush(NULL);
    if (silence < 0) {
        silence = open("/dev/null", O_WRONLY | O_CLOEXEC);
        for (int k = 0; k < 2; k++)
            spoken[k] = fcntl(STDOUT_FILENO + k, F_DUPFD_CLOEXEC, 0);
    }
    for (int k = 0; k < 2; k++)
        dup2(lua_toboolean(L, 1) ? silence : spoken[k], STDOUT_FILENO + k);
    return 0;
}

/* A rank that fails leaves without finalising, which ends the job; but it first lets rank 0 report the error. */
static void leave(int status, void *unused)
{
    (void)unused;
    if (status == EXIT_SUCCESS) {
        MPI_Finalize();
    } else if (rank > 0) {
        sleep(2);
        dprintf(spoken[1] >= 0 ? spoken[1] : STDERR_FILENO, "nadir: rank %d ended with status %d\n", rank, status);
    }
}

/* mpi.send(rank, text) */
static int l_send(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 2, &length);
    luaL_argcheck(L, length <= INT_MAX, 2, "a message is limited to 2 GiB");
    MPI_Send(text, (int)length, MPI_BYTE, (int)luaL_checkinteger(L, 1), 0, MPI_COMM_WORLD);
    return 0;
}

/* mpi.receive(seconds, source) -> text, its sender; nothing if none comes in time. MPI's own wait would spin. */
static int l_receive(lua_State *L)
{
    double deadline = MPI_Wtime() + luaL_checknumber(L, 1);
    int source = (int)luaL_optinteger(L, 2, MPI_ANY_SOURCE), arrived = false, length;
    MPI_Status status;
    for (long pause = 1000; MPI_Iprobe(source, 0, MPI_COMM_WORLD, &arrived, &status) == MPI_SUCCESS && !arrived;
         pause += pause < 1000000 ? pause / 4 : 0) {
        if (MPI_Wtime() >= deadline)
            return 0;
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
    }
    MPI_Get_count(&status, MPI_BYTE, &length);
    luaL_Buffer buffer;
    MPI_Recv(luaL_buffinitsize(L, &buffer, (size_t)length), length, MPI_BYTE, status.MPI_SOURCE, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    luaL_pushresultsize(&buffer, (size_t)length);
    lua_pushinteger(L, status.MPI_SOURCE);
    return 2;
}

__attribute__((visibility("default"))) int luaopen_nadir_mpi(lua_State *L)
{
    static const luaL_Reg functions[] = {{"mute", l_mute}, {"send", l_send}, {"receive", l_receive}, {NULL, NULL}};
    int started, size, provided;
    MPI_Initialized(&started);
    if (!started) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
        on_exit(leave, NULL);
    }
    /* A nadir that this one starts inherits the launcher's variables, but is no rank. */
    setenv("NADIR_RANK_TAKEN", "1", true);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    luaL_newlib(L, functions);
    lua_pushinteger(L, rank);
    lua_setfield(L, -2, "rank");
    lua_pushinteger(L, size);
    lua_setfield(L, -2, "size");
    return 1;
}
