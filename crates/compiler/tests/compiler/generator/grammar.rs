//! The productions for each kind of value, separated by `; `, in descending order of probability.
//!
//! `$` with an uppercase letter is any value of that kind, `$` with a lowercase letter is a constant of that kind, and
//! `$1`, `$2` or `$3` repeats an earlier placeholder. A production that starts with `!` is not supported by JAGS.
//!
//! | kind | values | kind | values |
//! |---|---|---|---|
//! | `R` | real | `V` | K reals |
//! | `P` | positive | `W` | K positive numbers |
//! | `U` | between 0 and 1 | `S` | a simplex of K |
//! | `Z` | from 0 to 1, ends included | `M` | a positive definite K × K matrix |
//! | `C` | a count | `Q` | K counts |
//! | `L` | a label from 1 to K | `D` | K zeros and ones |
//! | `B` | 0 or 1 | `O` | K − 1 ascending cutpoints |
//! | `X` | a covariate | `N` | a count in the data |

pub fn get_expression_productions(kind: char) -> &'static str {
    match kind {
        'R' => {
            "$R + $R * $X; $R + $R; $R + $X * $R + $R; $R - $R; $B * $R; $R * $R; inprod($V, $v); $R * ($X - $R); \
             ifelse($B, $R, $R); log($P); $R / $P; -$R; logit($U); $P - $P; $U * $R + (1 - $1) * $R; $R - $1 * $u; \
             $R^2 - $1; pow($R, 3) / 4; abs($R) - $P; max($R, $R); min($R, $R, $r); sum($V); mean($V); sd($V); \
             inprod($V, $V); max($V); prod($V); $V %*% $M %*% $V / 4; logdet($M); probit($U); cloglog($U); sin($R); \
             cos($R); tan($U); tanh($R); sinh(sin($R)); arctan($R); arcsinh($R); arcsin($U); arccos($U); arctanh($U); \
             arccosh(1 + $P); loggam($P); logfact($C) / 4; round($R * 1.37); trunc($R * 1.37); $C / 3 - $R; \
             interp.lin($R, c(-1, 0.2, 1.5), c($R, $R, $R)); logdensity.norm($R, $R, $P); logdensity.pois($C, $P); \
             qnorm($U, $R, $P); qt($U, $R, $P, 3 + $P); qlogis($U, $R, $P); pow(-1, $C) * $R; log($P * $P); \
             log($U * $P); log(1 - $U); log($P + $P); log($P / $P); log(1 + exp($R)); log(exp($R) + exp($R)); \
             sqrt($R * $1 + $p); $R / $N; !$R %% (0.13 + $p); inprod(order($V), $v); inprod(rank($V), $v); \
             length($V) * $R / 3; logdensity.mnorm($V, $V, $M) / 4; ifelse($R > 0, log($1), $R)"
        }
        'P' => {
            "exp($R); $P * $p; 1 / ($P * $1); $P * $P; $P + $P; pow($P, -2); 1 / $P; $P / $P; $U * $P; sqrt($P); \
             $p + $C; ifelse($B, $P, $P); $P * exp($R); $p + $R^2; abs($R) + $p; pow($P, $U); $P^$R; cosh($R); \
             -log($U); $U / (1 - $1); log(1 + $P); max($P, $P); min($P, $P); sum($W); prod($W); $p + $B * $P; \
             exp(log($P) + $R); exp(-$P); sqrt($P * $P); pow($P, $B); qgamma($U, 1 + $P, $P); qweib($U, $P, $P); \
             $p + dnorm($R, $R, $P); $p + dpois($C, $P); 1 + $V %*% $M %*% $1"
        }
        'U' => {
            "ilogit($R); phi($R); $U * $U; 1 - $U; icloglog($R); exp($R) / (1 + exp($1)); 1 / (1 + exp(-$R)); \
             1 - exp(-$P); exp(-$P); $P / ($1 + $P); ifelse($B, $U, $U); $U * $U + (1 - $1) * $U; \
             $B * $U + (1 - $1) * $U; $u + (1 - $1) * $U; pow($U, $P); 1 - pow(1 - $U, $C + 1); sqrt($U); \
             min($U, $U); max($U, $u); pnorm($R, $R, $P); pgamma($P, $P, $P); pt($R, $R, $P, $P); pexp($P, $P); \
             pbeta($U, $P, $P); ppois($C, $P); ilogit($R + $P) - ilogit($1); phi($R + $P) - phi($1)"
        }
        'Z' => "$U; $B * $U; $U; 1 - $B * $U; $B * $B * $U; $U * $N / ($2 + 1)",
        'C' => "$C + $C; $B * $C; $L - 1; $B + $B; $C + $n; min($C, $n); max($C - 1, 0); sum($D); abs($C - $C)",
        'L' => "$B + 1; 2 - $B; ifelse($B, $L, $L); max($L, $L); min($C + 1, 2); dinterval($R, $O) + 1",
        'B' => {
            "equals($L, 1); step($L - $L); 1 - $B; $B * $B; $C > $n; step($R); $R > $R; $L == $L; $B || $B; $B && $B; \
             $C <= $C; $L != 2; max($B, $B); !(!$B); $P < $p * 1.01; step($C - 1)"
        }
        'V' => "$V * $R; $V + $V; $M %*% $V / 2; $V - mean($1); sort($V); $V + $R; log($W); t($M) %*% $v; $V * $V",
        'W' => "$S; $W * $P; $S * $P; $W + $W; !exp($V); $W / $W; sqrt($W)",
        'S' => "$W / sum($1); $U * $S + (1 - $1) * $S",
        'M' => "inverse($M); $M * $P; $M + $M",
        _ => "",
    }
}

pub fn get_distribution_productions(kind: char) -> &'static str {
    match kind {
        'R' => {
            "dnorm($R, $P); dnorm($R, $P); dnorm($R, $P); dt($R, $P, 2 + $P); dlogis($R, $P); ddexp($R, $P); \
             dunif(-$P, $P); dnorm($R, $P) T($R, ); dnormmix($V, $W, $W); dunif($R, $1 + $P); \
             dnorm($R, $P) T($R, $3 + $P); dt($R, $P, 4) T(, $R); dlogis($R, $P) T(-$P, $P); ddexp($R, $P) T(-$P, ); \
             dnt($R, $P, 3 + $p); dnorm($r, $p) I(-$p, ); !dnorm($R, $P) C($R, ); !dlogis($R, $P) C(-$P, $P); \
             !dnormmix($V, $W, $S) T(-$P, $P); dnt($R, $p, 4) T(-$p, ); !dunif(-$P, $P) T(-$p, $P)"
        }
        'P' => {
            "dgamma(1 + $p, $P); dgamma(1 + $P, $P); dexp($P); dlnorm($R, 1 + $P); dunif(0, 2 + $p); \
             dnorm($R, $P) T(0, ); dweib(1 + $P, $P); dt(0, $P, 3) T(0, ); dunif($P, $1 + $P); dchisqr(2 + $P); \
             dgamma(1 + $P, $P) T($U, ); dexp($P) T(, $P); dpar(2 + $P, $P); dgen.gamma(1 + $P, $P, 1 + $P); \
             df(3 + $P, 5 + $P); dscaled.gamma($P, 3 + $P); dnchisqr(1 + $P, $P); !dinvgamma(2 + $P, $P); \
             dlnorm($R, $P) T($U, 1 + $P); dweib($P, $P) T($P, ); !dweib(1 + $P, $P) C($P, ); !dexp($P) C($U, 1 + $P); \
             dchisqr(2 + $P) T(, 1 + $P); dpar(1 + $P, $u) T(1, 2 + $P); df(4, 3 + $P) T($U, ); \
             dgen.gamma($P, $P, $p) T($u, ); !dinvgamma(2 + $P, $P) T(, $P); dscaled.gamma($P, 3) T($u, 9)"
        }
        'U' => {
            "dbeta(1 + $p, 1 + $p); dunif(0, 1); dbeta(1 + $P, 1 + $P); dbeta($U * (4 + $P), (1 - $1) * (4 + $2)); \
             dunif(0, $U); dnorm($R, $P) T(0, 1); dbeta(1 + $P, 2) T($U, ); dunif($U, 1); dgamma(2, $P) T(, 1)"
        }
        'C' => {
            "dpois($P); dbin($Z, $N); dbin($U, $C); dpois($B * $P); dnegbin(0.3 + 0.6 * $U, $P); dpois($P) T(, 4); \
             dbetabin($P, $P, $N); dpois($P) T(1, ); dbetabin($P, $P, $C); dhyper($n, $n + 2, 2, $P); \
             !dgeom(0.3 + 0.6 * $U); !dgeom0(0.3 + 0.6 * $U); dbin($U, 5) T($B, 4); dnegbin($U, $P) T(1, 5); \
             dpois($P) T($C, $2 + 3); dpois($P * $C); dnegbin($u, $C); !dpois($P) C(1, $n + 1); \
             !dhyper($C + 1, 3, 2, $P); !dbetabin($P, $P, 4) T(1, ); !dpick($U, 1, 3); !dbin($U, 4) T($U, 2 + $P)"
        }
        'B' => "dbern($Z); dbern($U); dbern($Z); dbin($U, 1)",
        'L' => "dcat($S); dcat($W); dcat($S); dordered.logit($R, $O); dordered.probit($R, $O)",
        'V' => "dmnorm($V, $M); dmnorm($V, $M); dmnorm.vcov($V, $M); dmt($V, $M, 3 + $P); drw1($P, 1:K)",
        'S' => "ddirch($w + 1); ddirch($W + 1)",
        'M' => "dwish($M * 3, K + 1 + $p); dscaled.wishart($W, 3 + $p); !dwish($M, K + $P); !dinvwish($M, K + 2 + $P)",
        'Q' => "dmulti($S, $N); dmulti($W, $N)",
        'D' => "dsample($W, 1); !dsample($W, K - 1)",
        _ => "",
    }
}

/// Priors without a normalizing constant, or with a fixed adjacency graph.
pub fn get_improper_productions(kind: char) -> &'static str {
    match kind {
        'R' => "!dflat()",
        'P' => "!dhalfflat()",
        'V' => "!car.normal(adjacent[], weights[], degree[], $P); !dcar_normal(adjacent[], weights[], degree[], $P)",
        _ => "",
    }
}

/// The relations that define a row from the previous row, which is written `@`.
pub fn get_transition_productions(kind: char) -> &'static str {
    match kind {
        'R' => "~ dnorm(@, $P); ~ dnorm($R + $U * @, $P); <- $U * @ + $R; ~ dt(@, $P, 4); ~ dnorm(sin(@), $P)",
        'P' => "~ dlnorm(log(@), 4 + $P); <- sqrt(@ * $P); ~ dgamma(6, 6 / @); <- $P + $U * @",
        'U' => "<- @ * sqrt($U); <- $U * @ + $U * (1 - @); ~ dbeta(1 + 3 * @, 2)",
        'C' => "~ dbin($U, @); ~ dpois($P + $u * @); <- @ + $B",
        'B' => "~ dbern(@ * $U); ~ dbern(@ * $U + (1 - @) * $U); <- @ * $B; ~ dbern(ilogit($R + $R * @))",
        'L' => "~ dcat($T[@, ]); ~ dordered.logit($R * @, $O)",
        _ => "",
    }
}
