/* The routines of the forwarding rjags package, which loads a copy of this library under its own name.
 *
 * R2jags copies rjags's update method when it is installed, and that copy calls these two routines by name.
 */

#include "forward.h"

#include <R_ext/Visibility.h>

SEXP new_model_pointer(SEXP environment) { return R_MakeExternalPtr(NULL, R_NilValue, environment); }

static SEXP get_model_environment(SEXP pointer) {
    if (TYPEOF(pointer) != EXTPTRSXP || !Rf_isEnvironment(R_ExternalPtrProtected(pointer))) {
        Rf_error("this needs a model from Essaim's jags.model()");
    }
    return R_ExternalPtrProtected(pointer);
}

/* The package's namespace encloses the model's environment, so `call` finds its functions. */
static SEXP evaluate_in_model(SEXP call, SEXP environment) {
    SEXP result = Rf_eval(PROTECT(call), environment);
    UNPROTECT(1);
    return result;
}

static SEXP is_adapting(SEXP pointer) {
    SEXP environment = get_model_environment(pointer);
    return evaluate_in_model(Rf_lang2(Rf_install("is_model_adapting"), environment), environment);
}

static SEXP update(SEXP pointer, SEXP count) {
    SEXP environment = get_model_environment(pointer);
    return evaluate_in_model(Rf_lang3(Rf_install("defer_iterations"), environment, count), environment);
}

static const R_CallMethodDef routines[] = {
    {"is_adapting", (DL_FUNC)&is_adapting, 1},
    {"update", (DL_FUNC)&update, 2},
    {NULL, NULL, 0},
};

void attribute_visible R_init_rjags(DllInfo *library) {
    R_registerRoutines(library, NULL, routines, NULL, NULL);
    R_useDynamicSymbols(library, FALSE);
}
