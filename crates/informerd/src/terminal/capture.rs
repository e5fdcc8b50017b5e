//! Takes what a command prints, for a caller whose stdout is not the command's.

use std::cell::RefCell;

tokio::task_local! {
    static PRINTED: RefCell<Printed>;
}

#[derive(Default)]
pub(crate) struct Printed {
    pub(crate) answer: String,
    pub(crate) remarks: Vec<String>,
}

/// Runs `command`, which must print from no other task.
pub(crate) async fn capture<T>(command: impl Future<Output = T>) -> (T, Printed) {
    let captured = async { (command.await, PRINTED.with(RefCell::take)) };
    PRINTED.scope(RefCell::default(), captured).await
}

/// Calls `add` within [`capture`], and returns whether it has.
pub(super) fn divert(add: impl FnOnce(&mut Printed)) -> bool {
    PRINTED.try_with(|it| add(&mut it.borrow_mut())).is_ok()
}
