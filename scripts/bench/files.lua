-- nd.read_csv against pandas.
local bench, nd = require "bench", require "nadir"

local ROWS = 300000

local rng, rows = nd.rng(1), { { "", "nadir", "pandas", "ratio" } }
for k, kind in ipairs { "5 decimals", "17 digits", "5 decimals, and a text column" } do
    local columns, path = {}, bench.scratch .. "/table.csv"
    for j = 1, 12 do
        columns["x" .. j] = k == 2 and rng:normal(ROWS) or nd.floor(rng:normal(ROWS) * 1e5) / 1e5
    end
    columns.site = k == 3 and {} or nil
    for i = 1, k == 3 and ROWS or 0 do
        columns.site[i] = "site" .. i % 50
    end
    nd.write_csv(path, columns)
    local ours, theirs = bench.best(3, nd.read_csv, path), bench.python("pandas", "read_csv.py")
    rows[k + 1] = { kind, bench.time(ours), bench.time(theirs), bench.ratio(theirs, ours) }
end
bench.table(("Reading %d rows of 12 numbers"):format(ROWS), rows)
