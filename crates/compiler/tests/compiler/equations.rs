//! Differential equations, against closed forms and SciPy's solutions at a tolerance of 10⁻¹¹.

use essaim_math::Lanes;

use crate::probe::*;

#[test]
fn solves_epidemic_model_at_unsorted_times() {
    let text = "x[1:3, 1:2] <- ode(c(762, 1), c(14, 0, 5), D(y[1:2], t), 0, 1e-3)
        infection <- 1.7 * y[1] * y[2] / 763; D(y[1], t) <- -infection; D(y[2], t) <- infection - 0.5 * y[2]";
    let expected = [31.82555178132542, 762.0, 459.85173437526964, 18.515152038731053, 1.0, 189.81080159466813];
    assert_close(&evaluate_x(text, ""), &expected, 1e-5, "SIR");
}

#[test]
fn solves_stiff_systems() {
    let robertson = "x <- ode.solution(c(1, 0, 0), c(40, 4e4), D(y[], t), 0, 1e-7)
        D(y[1], t) <- 1e4 * y[2] * y[3] - 0.04 * y[1]; D(y[3], t) <- 3e7 * y[2]^2
        D(y[2], t) <- 0.04 * y[1] - 1e4 * y[2] * y[3] - 3e7 * y[2]^2";
    let expected = [
        0.7158270687192315,
        0.03898337708561181,
        9.18553476456336e-6,
        1.6217683159152658e-7,
        0.28416374574600306,
        0.9610164607375543,
    ];
    assert_close(&evaluate_x(robertson, ""), &expected, 1e-5, "Robertson");
    let forced = "x <- ode(0, 10, D(y, t), 0, 1e-6); D(y, t) <- cos(t) - 1e6 * (y - sin(t))";
    assert_close(&evaluate_x(forced, ""), &[10f64.sin()], 1e-5, "Prothero-Robinson");
}

#[test]
fn gradients_match_closed_forms() {
    let cases = [
        ("ode(b, c(2, 3) + d, D(y, t), c, 1e-9); D(y, t) <- -exp(a) * y", "b * exp(-exp(a) * (c(2, 3) + d - c))", 1e-6),
        // The fast state is in equilibrium.
        (
            "ode(c(b, 0), c(2, 3), D(y[1:2], t), 0, 1e-8)[, 2]; D(y[1], t) <- -exp(a) * y[1]; D(y[2], t) <- 1e6 * (y[1] - y[2])",
            "b * exp(-exp(a) * c(2, 3)) * 1e6 / (1e6 - exp(a))",
            1e-4,
        ),
        // A dose of b at the time 1 + d, and an input of c from then on.
        (
            "ode.block(dose[1:2], c(0.5, 3), D(y, t), c(0, 1 + d), 1e-9); dose[1] <- 1; dose[2] <- b * y
             D(y, t) <- piecewise(c(0, c)) - exp(a) * y",
            "c(exp(-k * 0.5), (1 + b) * exp(-k * 3) + c / k * (1 - exp(-k * (2 - d)))); k <- exp(a)",
            1e-6,
        ),
    ];
    // The chain of priors gives both models the same order of coordinates.
    for (solution, closed_form, tolerance) in cases {
        let [text, reference] = [solution, closed_form].map(|mean| {
            format!(
                "a ~ dnorm(0, 1); b ~ dnorm(a, 1); c ~ dnorm(b, 1); d ~ dnorm(c, 1)
                     for (i in 1:2) {{ z[i] ~ dnorm(m[i] + a + b + c + d, 1) }}; m[1:2] <- {mean}"
            )
        });
        assert_same_posterior(&text, &reference, "z = c(5, 6)", tolerance);
    }
}

#[test]
fn finds_short_pulses_and_passes_other_discontinuities() {
    let pulse = "x <- ode(0, 100, D(y, t), 0, 1e-6); D(y, t) <- 1000 * step(t - 50.3) * (t < 50.301)";
    assert_close(&evaluate_x(pulse, ""), &[1.0], 1e-8, "pulse");
    assert_close(&evaluate_x("x <- ode(0, 3, D(y, t), 0, 1e-6); D(y, t) <- step(t * t - 4)", ""), &[1.0], 1e-5, "step");
}

#[test]
fn solves_each_subject_and_lane_separately() {
    let text = "for (i in 1:2) { s[i] <- ode(1, 2, D(y[i], t[i]), 0, 1e-6); D(y[i], t[i]) <- k[i] * y[i]^2; k[i] ~ dnorm(0, 1); z[i] ~ dnorm(s[i], 1) }";
    let mut model = compile_as_written(text, "z = c(1, 2)", &[]);
    assert_eq!(model.outputs.iter().map(|output| output.name()).collect::<Vec<_>>(), ["k[1]", "k[2]"]);
    let expected = model.target.log_density(&[Lanes::splat(0.1), Lanes::splat(0.25)])[0];
    assert_close(
        &[expected],
        &[-2.0 * std::f64::consts::TAU.ln() - 0.5 * (0.01 + 0.0625 + 0.0625)],
        1e-6,
        "two subjects",
    );
    // The solution in the second lane has a pole.
    let log_densities =
        model.target.log_density(&[Lanes([0.1, 3.0, -1e5, 0.0, 0.0, 0.0, 0.0, 0.0]), Lanes::splat(0.25)]);
    assert!(
        log_densities[0] == expected && !log_densities[1].is_finite() && log_densities[2].is_finite(),
        "{log_densities:?}"
    );
}

#[test]
fn rejects_invalid_systems() {
    for (text, expected) in [
        ("x <- ode(1, 2, D(y, t), 0, 1e-6); z ~ dnorm(y, 1)", "z depends on a state or the time"),
        ("x <- ode(y, 2, D(y, t), 0, 1e-6)", "depend on a state"),
        ("x <- ode(1, 2, D(w, t), 0, 1e-6); D(w, t) <- y", "depend on a state"),
        ("x <- ode(c(1, 2), 2, D(y, t), 0, 1e-6)", "2 initial values for 1 states"),
        ("x <- ode(1, -2, D(y, t), 0, 1e-6)", "not before the origin"),
        ("x <- ode(1, 2, D(y, t), 0, 0)", "the tolerance must be fixed"),
        ("x <- ode(1, 2, y, 0, 1e-6)", "does not match a system"),
    ] {
        assert_rejected(&format!("{text}; D(y, t) <- -y"), "z = 1", &[expected]);
    }
}
