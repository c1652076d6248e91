#ifndef ESSAIM_FORWARD_H
#define ESSAIM_FORWARD_H

#include "views.h"

SEXP new_model_pointer(SEXP environment);

#endif
