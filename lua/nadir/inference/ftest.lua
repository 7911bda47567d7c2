---The F test of nested fits by least squares.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local log_terms = require "nadir.array.log_terms"
local results = require "nadir.result"
local sample = require "nadir.inference.sample"
local text = require "nadir.base.text"

local WHO = "nd.ftest"
-- The bigger model's sum of squares may exceed the smaller's by this share, from the searches' tolerance.
local SAME = 1e-8

local function show(test)
    return ("F test: statistic %s on %d and %s df, p %s"):format(
        text.number(test.statistic),
        test.df,
        text.number(test.residual_df, 15),
        text.p_value(test.p)
    )
end

---@param small nadir.Result
---@param big nadir.Result of the model that contains it
---@return { statistic: number, df: integer, residual_df: number, p: number }
return function(small, big)
    sample.check_comparable(WHO, small, big)
    if results.kind_of(small).is_likelihood or results.kind_of(big).is_likelihood then
        errors.fail("%s is for least squares; compare fits of nd.mle with nd.lrtest", WHO)
    end
    if sample.scales_differ(small, big) then
        errors.fail("%s: the fits use different data (their `sigma` differ)", WHO)
    end
    local df, residual_df, gain = big.rank - small.rank, big.nobs - big.rank, small.value - big.value
    local noise = results.origin(big).noise or 0
    sample.check_nested(WHO, small, big, df, gain < -SAME * small.value - noise)
    if not (residual_df > 0 and big.value > noise) then
        errors.fail("%s: the bigger model fits exactly, which leaves no residual variance to test by", WHO)
    end
    gain = math.max(gain, 0)
    local total = big.value + gain
    return setmetatable({
        statistic = gain / df / (big.value / residual_df),
        df = df,
        residual_df = residual_df,
        p = core.elementwise.exp(log_terms.beta_cdf(big.value / total, gain / total, residual_df / 2, df / 2)),
    }, { __tostring = show })
end
