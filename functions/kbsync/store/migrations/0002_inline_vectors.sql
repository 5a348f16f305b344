-- A row that fits in a page keeps its vector. By default one of over 2 kB is cut into pieces in a
-- side table, which costs about twice as much to write and to scan. Existing rows stay as they are.
alter table kb_chunks set (toast_tuple_target = 8160);
alter table kb_spare_vectors set (toast_tuple_target = 8160);
