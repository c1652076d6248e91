/* The routines that R calls. */

#include <stdint.h>

#include "forward.h"
#include "views.h"
#include <R_ext/Visibility.h>

SEXP essaim_handle_request(SEXP request);

/* R must not longjmp over Rust frames, so Rust returns the error or unwind token with its lowest bit set. */
static SEXP handle_request(SEXP request) {
    uintptr_t tagged = (uintptr_t)essaim_handle_request(request);
    SEXP result = (SEXP)(tagged & ~(uintptr_t)1);
    if (tagged & 1) {
        if (TYPEOF(result) == CHARSXP) Rf_error("%s", CHAR(result));
        R_ContinueUnwind(result);
    }
    return result;
}

static SEXP check_interrupt(void) {
    R_CheckUserInterrupt();
    return R_NilValue;
}

static const R_CallMethodDef routines[] = {
    {"handle_request", (DL_FUNC)&handle_request, 1},
    {"check_interrupt", (DL_FUNC)&check_interrupt, 0},
    {"new_view", (DL_FUNC)&new_view, 2},
    {"new_model_pointer", (DL_FUNC)&new_model_pointer, 1},
    {NULL, NULL, 0},
};

void attribute_visible R_init_essaim(DllInfo *library) {
    R_registerRoutines(library, NULL, routines, NULL, NULL);
    R_useDynamicSymbols(library, FALSE);
    register_views(library);
}
