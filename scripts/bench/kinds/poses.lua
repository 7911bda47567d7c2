-- A small pose graph, with standard errors.
return require("pose_graph")("pose graph, 1,500 unknowns", 501, true)
