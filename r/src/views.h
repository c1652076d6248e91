#define R_NO_REMAP
#include <R.h>
#include <Rinternals.h>

#include <R_ext/Rdynload.h>

SEXP new_view(SEXP descriptor, SEXP attributes);
void register_views(DllInfo *library);
