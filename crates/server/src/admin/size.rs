use bytesize::ByteSize;

pub(super) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}
