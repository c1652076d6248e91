# Simulates each model's data.json, and the inits.json that JAGS needs. Run in this directory: Rscript simulate.R
save_inputs <- function(directory, data, inits = NULL) {
  write_json <- function(values, file) {
    json <- vapply(values, jsonlite::toJSON, "", auto_unbox = TRUE, digits = NA, na = "null")
    writeLines(c("{", paste0(' "', names(values), '": ', json, collapse = ",\n"), "}"), file.path(directory, file))
  }
  write_json(data, "data.json")
  if (!is.null(inits)) write_json(inits, "inits.json")
}
draw_category <- function(weights) sample(length(weights), 1, prob = weights)

local({
  set.seed(1)
  n <- 8
  times <- lapply(1:n, function(i) sort(c(0.5, 24, sample(c(1, 2, 4, 6, 8, 12), 3 + i %% 2))))
  id <- rep(1:n, lengths(times))
  time <- unlist(times)
  weight <- round(rnorm(n, 72, 11))
  dose <- rep(c(100, 200), n / 2)
  volume <- 30 * weight / 70 * exp(rnorm(n, 0, 0.2))
  ke <- 4 * (weight / 70)^0.75 * exp(rnorm(n, 0, 0.25)) / volume
  ka <- ke + 1.1
  concentration <- (dose * ka / (volume * (ka - ke)))[id] * (exp(-ke[id] * time) - exp(-ka[id] * time))
  observed <- round(log(concentration) + rnorm(length(id), 0, 0.18), 3)
  quantified <- observed > log(0.2)
  save_inputs("pharmacokinetics",
       list(n.subj = n, WT = weight, DOSE = dose, off = cumsum(c(1, lengths(times))), TIME = time,
            logDV = ifelse(quantified, observed, NA), quantified = +quantified, LOQ = 0.2,
            mu.prior = c(1.5, 3.5, 0), R = diag(0.2, 2)),
       list(logDV = ifelse(quantified, NA, -2)))
})

local({
  set.seed(2)
  n <- 24
  x <- rnorm(n, sample(c(-0.2, 0.25), n, TRUE), 0.1)
  y <- 0.1 + 1.5 * x + rnorm(n, 0, 0.15)
  err_x <- round(runif(n, 0.03, 0.08), 3)
  err_y <- round(runif(n, 0.05, 0.12), 3)
  corr <- round(runif(n, 0.1, 0.6), 2)
  common_noise <- rnorm(n)
  obs <- cbind(x + err_x * common_noise, y + err_y * (corr * common_noise + sqrt(1 - corr^2) * rnorm(n)))
  save_inputs("scaling-relation", list(N = n, obs = round(obs, 3), errT = err_x, errM = err_y, corr = corr))
})

local({
  set.seed(3)
  exposure <- c(2100, 2250, 2400, 2380, 2600, 2750, 2900)
  expected <- outer(exposure * rlnorm(7, log(0.09), 0.1), c(0.4, 0.27, 0.14, 0.09, 0.05, 0.03, 0.02))
  claims <- matrix(rnbinom(49, size = 30, mu = expected), 7)
  claims[row(claims) + col(claims) > 8] <- NA
  save_inputs("run-off-triangle", list(K = 7, exposure = exposure, claims = claims, cv = 0.1, booked = 300))
})

local({
  set.seed(4)
  y <- round(exp(arima.sim(list(ar = 0.85), 50, sd = 0.5) / 2) * rt(50, 9), 3)
  save_inputs("stochastic-volatility", list(T = 50, y = replace(as.vector(y), 23, NA)))
})

local({
  set.seed(5)
  typed <- c(120, 85, 210, 64, 150, 98)
  count <- t(sapply(typed, function(n) {
    p <- prop.table(rgamma(3, 25 * c(0.28, 0.12, 0.6)))
    rmultinom(1, n, c(p[1]^2 + 2 * p[1] * p[3], p[2]^2 + 2 * p[2] * p[3], 2 * p[1] * p[2], p[3]^2))
  }))
  save_inputs("blood-groups", list(nvillage = 6, typed = typed, count = count))
})

local({
  set.seed(6)
  calendar <- seq(2750, 3650, 25)
  curve <- round(2700 + 0.8 * (calendar - 2750) + 28 * sin(calendar / 24) + rnorm(length(calendar), 0, 8))
  theta <- c(3040, 3075, 3110, 3150, 3215, 3260, 3300, 3345)
  sigma <- c(35, 40, 30, 45, 35, 50, 30, 40)
  dates <- round(approx(calendar, curve, theta)$y + rnorm(8, 0, sigma) + c(0, 0, 170, 0, 0, 0, 0, 0))
  save_inputs("radiocarbon-phases",
       list(nDates = 8, X = dates, sigma = sigma, phase = rep(1:2, each = 4), above = c(1, 5), below = c(2, 7),
            one = c(1, 1), calBP = calendar, C14BP = curve, C14err = round(runif(length(calendar), 10, 16))),
       list(b = c(3000, 3200, 3400), u = rep(1:4 / 5, 2)))
})

local({
  set.seed(7)
  demands <- c(140, 210, 95, 320, 180, 260, 75, 150)
  logged <- pmax(1, round(rweibull(12, 1.5, 9)))
  save_inputs("standby-reliability",
       list(plants = 8, demands = demands, fts = rbinom(8, demands, rbeta(8, 1.5, 80)), median = c(3e-4, 1e-4),
            EF = c(5, 10), recent = c(4, 1), hours.recent = 9000, hours.old = 26000, old.total = 13,
            n.common = 2, n.events = 31, logged = logged, mission = 24, grace = 6),
       list(split = c(9, 4), repair = logged, shape = 1.5, scale = 9))
})

local({
  set.seed(8)
  x <- sort(rnorm(9))
  vote <- +(outer(x, rnorm(16, 0, 1.4)) - rep(rnorm(16, 0, 0.6), each = 9) + rnorm(144) > 0)
  vote[sample(144, 9)] <- NA
  rating <- matrix(1 + findInterval(2 * x + rlogis(27), c(-1.5, 0, 1.5)), 9)
  save_inputs("ideal-points", list(n = 9, m = 16, vote = vote, rating = rating))
})

local({
  set.seed(9)
  n <- 40
  design <- array(c(rbinom(96, 1, 0.5), sample(c(1, 1.5, 2, 2.5, 3), 48, TRUE)), c(2, 8, 3, 3))
  income <- round(rnorm(n), 2)
  segment <- 1 + rbinom(n, 1, plogis(-income))
  version <- rep(1:2, n / 2)
  b <- rbind(c(1.4, 0.9, -0.4), c(-0.2, 0.1, -2.6))
  choice <- outer(1:n, 1:8, Vectorize(function(h, t) draw_category(exp(design[version[h], t, , ] %*% b[segment[h], ]))))
  save_inputs("brand-choice",
       list(H = n, nTask = 8, nAlt = 3, nVersion = 2, income = income, version = version, choice = choice,
            X = design, market = rbind(c(1, 1, 2.8), c(1, 0, 2.1), c(0, 0, 1.4))))
})

local({
  set.seed(10)
  flow <- round(320 + 0.8 * (1:36 - 18) + 95 / 0.15 * (rexp(36)^-0.15 - 1))
  save_inputs("flood-frequency",
       list(n = 36, year = 1985:2020, Q = flow, mark = 750, floods = 3, hist.years = 90, period = c(10, 50, 100)),
       list(mu0 = 320, trend = 0, log.sigma = 4.6, xi.shifted = 0.6))
})
