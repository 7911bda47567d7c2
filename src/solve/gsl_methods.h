/* gsl_methods.h: GSL's solvers as methods of our driver. Their status only ever means "stopped". */
#ifndef ND_GSL_METHODS_H
#define ND_GSL_METHODS_H

#include "solve/method.h"

/* By names such as "gsl.bfgs2"; NULL where there is none. They know nothing of bounds. */
const nd_method *nd_find_gsl_method(const char *name);

#endif
