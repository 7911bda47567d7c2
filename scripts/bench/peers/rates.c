/* The rates of kinds/predators.lua and kinds/kinetics.lua, as deSolve calls them. */
typedef void rates(int *states, double *t, const double *y, double *rate, double *outputs, int *sizes);
rates predators, kinetics;
void set_constants(void (*copy)(int *count, double *constants));

#define UNUSED __attribute__((unused))
#define RATES(name)                                                                                        \
    void name(int *states UNUSED, double *t UNUSED, const double *y, double *rate, double *outputs UNUSED, \
              int *sizes UNUSED)

static double k[4];

void set_constants(void (*copy)(int *count, double *constants))
{
    copy(&(int){4}, k);
}

RATES(predators)
{
    rate[0] = y[0] * (k[0] - k[1] * y[1]);
    rate[1] = y[1] * (k[2] * y[0] - k[3]);
}

RATES(kinetics)
{
    double slow = k[0] * y[0], fast = k[1] * y[1] * y[1], back = k[2] * y[1] * y[2];
    rate[0] = back - slow;
    rate[1] = slow - fast - back;
    rate[2] = fast;
}
