"""The `planish` command. Heavy modules are imported only once the arguments are known."""
