/* basis.h: of the constraints that bind, as many as are independent, each with a variable that it determines. */
#ifndef ND_BASIS_H
#define ND_BASIS_H

#include "constraints/lagrangian.h"

typedef struct {
    size_t count;
    size_t *rows, *basic; /* the constraints, and their variables */
    int32_t *place;       /* by variable: its place among those, or -1 */
    double *factors;      /* LU of those rows and columns of the Jacobian */
    int *pivots;
} nd_basis;

/* The work of choosing one, which is dense. */
double nd_basis_flops(const nd_constraints *constraints);

/* At a site with its Jacobian. Equalities come first, and then the firmest. Check the scratch afterwards. */
nd_basis nd_choose_basis(const nd_lagrangian *l, const nd_site *site, nd_scratch *scratch);

/* False where it is singular. */
bool nd_factor_basis(nd_basis *basis, const nd_lagrangian *l, const double *jacobian);
/* In place: from a change of its constraints to that of its variables; or transposed, from slopes to multipliers. */
void nd_solve_basis(const nd_basis *basis, bool transposed, double *vector);

#endif
