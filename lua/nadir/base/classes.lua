---The metatables to which a higher layer adds a method. The module that makes the objects defines the rest.
---@type table<string, table>
return { Result = {}, Check = {}, Profile = {}, Multistart = {} }
