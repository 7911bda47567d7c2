---@meta nadir.core
---The C half of the library. Each function's contract stands above it in src/bind.

---@class nadir.Core
---@field version string
---@field elementwise table<string, function>
---@field comparisons table<string, function> NaN where an operand is; those in `elementwise` give 0 or 1
---@field array_methods table
---@field set_metamethod fun(name: string, f: function)
---@field session fun(settings: table): nadir.Session
---@field kind fun(value: any): string
---@field clock fun(): number
---@field [string] function
local core = {}

---A status with its evidence; src/verdict/verdict.h lists the causes and the marks.
---@class nadir.Verdict
---@field status string
---@field cause? string
---@field marks table<string, integer[]> the parameters that have each mark
---@field variables? string the marks of the search variables, for session:axes
---@field rank integer the variables that are neither redundant nor without effect
---@field noise number
---@field accuracy number
---@field better? nadir.Array a lower point, for session:restore

---Recordings that solves share.
---@class nadir.Store
---@field close fun(self)

---One solve: the objective, its transform, the present point and the history.
---@class nadir.Session
---@field value fun(self): number, integer
---@field record fun(self, order?: integer): boolean, boolean
---@field has_guessed fun(self): boolean
---@field status fun(self): string
---@field spend fun(self): boolean
---@field blame fun(self): string?
---@field cost fun(self, what: "value"|"gradient"|"hessian"): number?
---@field squares fun(self): integer
---@field run fun(self, method: string, settings: table): string, integer
---@field judge fun(self, ending: table): nadir.Verdict
---@field axes fun(self, variables?: string, second_opinion?: boolean): nadir.Array?, integer, number, boolean
---@field may_jump fun(self): boolean
---@field jumps fun(self, step: nadir.Array, curvature: number): boolean
---@field forget fun(self)
---@field need_hessians fun(self)
---@field sparsity fun(self, seek?: boolean): integer?, number
---@field sparse_spread fun(self, variables?: string, of_residuals?: boolean): nadir.SparseAxes?
---@field state fun(self): nadir.Array, number, nadir.Array, integer, integer, boolean, string?
---@field progress fun(self): number, integer
---@field save fun(self): nadir.Array
---@field restore fun(self, saved: nadir.Array)
---@field move fun(self, parameters: nadir.Array)
---@field history fun(self): nadir.Array
---@field lift_deadline fun(self)
---@field gradient fun(self): nadir.Array?
---@field hessian fun(self): nadir.Array
---@field product fun(self, direction: nadir.Array): nadir.Array
---@field sparse_jacobian fun(self): any
---@field jacobian fun(self, second_opinion?: boolean): nadir.Array, boolean, nadir.Array
---@field residuals fun(self, variables: nadir.Array): nadir.Array
---@field pools fun(self, side: nadir.Array): nadir.Array?, nadir.Array, nadir.Array, number
---@field noise fun(self): number
---@field stretch fun(self): nadir.Array?
---@field variables fun(self): nadir.Array
---@field parameters fun(self, variables: nadir.Array): nadir.Array

return core
