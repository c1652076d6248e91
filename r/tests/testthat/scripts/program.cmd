/* Monitors of each type, with different schedules. */
load dic
model in "model.bug"
data in data.R
compile, nchains(2)
initialize
adapt 200
update 100, by(10)
monitor mu, thin(2)
monitor set d, thin(3)
monitor Z[2,1:2]
monitor b, type(mean)
monitor q, type(variance)
monitor deviance
monitor deviance, type(mean)
monitor pD
monitor popt, type(mean)
update 505
monitor v
update 400
coda mu, stem("mu")
monitor clear mu
update 100
coda *
exit
