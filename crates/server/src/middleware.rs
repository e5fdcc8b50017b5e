pub(crate) mod access_log;
