---What each kind of picture shows, as panels for gnuplot.lua.
local fit = require "nadir.report.panels.fit"
local multistart = require "nadir.report.panels.multistart"
local progress = require "nadir.report.panels.progress"
local uncertainty = require "nadir.report.panels.uncertainty"

return {
    fit = fit.fit,
    nyquist = fit.nyquist,
    history = progress.history,
    path = progress.path,
    sweep = progress.sweep,
    profile = uncertainty.profile,
    profile_panel = uncertainty.profile_panel,
    ellipse = uncertainty.ellipse,
    values = multistart.values,
    basins = multistart.basins,
}
