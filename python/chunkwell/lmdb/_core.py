"""The compiled classes, under a module that has a stub of its own."""

from chunkwell._native import lmdb as _compiled

BaseEnvironment = _compiled.BaseEnvironment
Cursor = _compiled.Cursor
Transaction = _compiled.Transaction
_Database = _compiled._Database
database_name = _compiled.database_name
is_lmdb = _compiled.is_lmdb
