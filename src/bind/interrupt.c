#include "bind/interrupt.h"

#include <lauxlib.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/threads.h"

volatile sig_atomic_t nd_interrupted;

static atomic_int depth;
static struct sigaction previous;
static pthread_t catcher;
static _Thread_local lua_State *volatile calling;
static volatile double last_interrupt = -1e9;

/* It stays armed until the call ends, so that a pcall in the user's function cannot swallow the error. */
static void break_out(lua_State *L, lua_Debug *frame)
{
    (void)frame;
    if (calling && nd_interrupted) {
        lua_pushliteral(L, "interrupted");
        lua_error(L);
    }
    lua_sethook(L, NULL, 0, 0);
}

static void on_interrupt(int number)
{
    /* OpenBLAS's threads do not block signals, so one of them may get it. */
    if (!pthread_equal(pthread_self(), catcher)) {
        pthread_kill(catcher, number);
        return;
    }
    double now = nd_clock();
    if (nd_interrupted || now - last_interrupt < 2) {
        sigaction(number, &previous, NULL);
        raise(number);
    }
    last_interrupt = now;
    nd_interrupted = 1;
    if (calling)
        lua_sethook(calling, break_out, LUA_MASKCOUNT, 1);
}

void nd_catch_interrupts(void)
{
    if (depth++ > 0)
        return;
    catcher = pthread_self();
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, &previous);
}

void nd_release_interrupts(void)
{
    if (--depth > 0)
        return;
    struct sigaction ours;
    sigaction(SIGINT, &previous, &ours);
    if (ours.sa_handler != on_interrupt)
        sigaction(SIGINT, &ours, NULL);
    nd_interrupted = 0;
}

int nd_interruptible_pcall(lua_State *L, int arguments, int results, int handler)
{
    lua_State *outer = calling;
    calling = L;
    int status = lua_pcall(L, arguments, results, handler);
    calling = outer;
    return status;
}

static _Thread_local double deadline = INFINITY;

static void check_time(lua_State *L, lua_Debug *frame)
{
    (void)frame;
    if (nd_clock() > deadline)
        luaL_error(L, "out of time");
}

bool nd_limit_time(lua_State *L, double seconds)
{
    enum { INSTRUCTIONS_BETWEEN_CHECKS = 100000 };
    if (lua_gethook(L))
        return false;
    deadline = nd_clock() + seconds;
    lua_sethook(L, check_time, LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_CHECKS);
    return true;
}

void nd_lift_time_limit(lua_State *L)
{
    deadline = INFINITY;
    if (lua_gethook(L) == check_time)
        lua_sethook(L, NULL, 0, 0);
}
