/* Arrays that present a fit's draws in another shape, without a copy.
 *
 * A view is an ALTREP vector. Its data1 holds the fit's value vector and a descriptor: the environment that holds that
 * vector, the offset of each column in it (NA for an undefined element), the rows to select, and whether to serialize
 * only the descriptor. Its data2 is a materialized copy, which replaces data1 when a caller requests a data pointer.
 *
 * Saved fits hold descriptors, so their layout and the class name "view" are part of the stored format.
 */

#include "views.h"

#include <R_ext/Altrep.h>

enum { STORE, OFFSETS, ROWS, SERIALIZES_DESCRIPTOR };

static R_altrep_class_t view_class;

static SEXP get_values(SEXP view) { return CAR(R_altrep_data1(view)); }
static SEXP get_descriptor(SEXP view) { return CDR(R_altrep_data1(view)); }
static SEXP get_copy(SEXP view) { return R_altrep_data2(view); }

static R_xlen_t get_length(SEXP view) {
    if (get_copy(view) != R_NilValue) return XLENGTH(get_copy(view));
    return XLENGTH(VECTOR_ELT(get_descriptor(view), OFFSETS)) * XLENGTH(VECTOR_ELT(get_descriptor(view), ROWS));
}

static void gather_values(SEXP view, R_xlen_t first, R_xlen_t count, double *output) {
    SEXP rows = VECTOR_ELT(get_descriptor(view), ROWS);
    const double *values = REAL_RO(get_values(view)), *offsets = REAL_RO(VECTOR_ELT(get_descriptor(view), OFFSETS));
    const int *row_numbers = INTEGER_RO(rows);
    R_xlen_t row_count = XLENGTH(rows), value_count = XLENGTH(get_values(view));
    for (R_xlen_t index = 0, column = first / row_count, row = first % row_count; index < count; index++) {
        double offset = offsets[column] + row_numbers[row] - 1;
        output[index] = offset >= 0 && offset < value_count ? values[(R_xlen_t)offset] : NA_REAL;
        if (++row == row_count) row = 0, column++;
    }
}

static double get_element(SEXP view, R_xlen_t index) {
    double value;
    if (get_copy(view) != R_NilValue) return REAL_ELT(get_copy(view), index);
    gather_values(view, index, 1, &value);
    return value;
}

static R_xlen_t get_region(SEXP view, R_xlen_t first, R_xlen_t count, double *output) {
    if (get_copy(view) != R_NilValue) return REAL_GET_REGION(get_copy(view), first, count, output);
    R_xlen_t remaining = get_length(view) - first;
    if (count > remaining) count = remaining;
    if (count > 0) gather_values(view, first, count, output);
    return count;
}

static SEXP duplicate_view(SEXP view, Rboolean deep) {
    SEXP copy = PROTECT(Rf_allocVector(REALSXP, get_length(view)));
    get_region(view, 0, XLENGTH(copy), REAL(copy));
    UNPROTECT(1);
    return copy;
}

static void *get_data_pointer(SEXP view, Rboolean writeable) {
    if (get_copy(view) == R_NilValue) {
        PROTECT(view);
        R_set_altrep_data2(view, duplicate_view(view, FALSE));
        R_set_altrep_data1(view, R_NilValue);
        UNPROTECT(1);
    }
    return REAL(get_copy(view));
}

static const void *get_data_pointer_or_null(SEXP view) {
    return get_copy(view) == R_NilValue ? NULL : REAL(get_copy(view));
}

/* R writes an environment once, however many descriptors refer to it. Without a state, it writes an ordinary vector. */
static SEXP get_serialized_state(SEXP view) {
    if (get_copy(view) != R_NilValue) return NULL;
    return Rf_asLogical(VECTOR_ELT(get_descriptor(view), SERIALIZES_DESCRIPTOR)) ? get_descriptor(view) : NULL;
}

static SEXP unserialize_view(SEXP class, SEXP descriptor) {
    SEXP values = Rf_eval(Rf_install("values"), VECTOR_ELT(descriptor, STORE));
    SEXP view = R_new_altrep(view_class, PROTECT(Rf_cons(values, descriptor)), R_NilValue);
    UNPROTECT(1);
    return view;
}

/* The attributes are set here, since R might copy the vector to set them. */
SEXP new_view(SEXP descriptor, SEXP attributes) {
    SEXP view = PROTECT(unserialize_view(R_NilValue, descriptor));
    SEXP names = PROTECT(Rf_getAttrib(attributes, R_NamesSymbol));
    for (R_xlen_t index = 0; index < Rf_xlength(attributes); index++) {
        Rf_setAttrib(view, Rf_installChar(STRING_ELT(names, index)), VECTOR_ELT(attributes, index));
    }
    UNPROTECT(2);
    return view;
}

void register_views(DllInfo *library) {
    view_class = R_make_altreal_class("view", "essaim", library);
    R_set_altrep_Length_method(view_class, get_length);
    R_set_altrep_Duplicate_method(view_class, duplicate_view);
    R_set_altrep_Serialized_state_method(view_class, get_serialized_state);
    R_set_altrep_Unserialize_method(view_class, unserialize_view);
    R_set_altvec_Dataptr_method(view_class, get_data_pointer);
    R_set_altvec_Dataptr_or_null_method(view_class, get_data_pointer_or_null);
    R_set_altreal_Elt_method(view_class, get_element);
    R_set_altreal_Get_region_method(view_class, get_region);
}
