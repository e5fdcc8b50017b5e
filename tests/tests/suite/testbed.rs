//! The properties of the test harness that the other tests take for granted.

use anyhow::Result;
use informerd_tests::{ControlPlane, User};

#[tokio::test]
async fn the_audit_log_holds_a_request_once_it_is_answered() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let alice = control_plane.client(User::Alice);
    alice.get("/api/v1/nodes").await?.code(403)?;

    let seen = control_plane.audit().by_agent(alice.user_agent())?;
    let seen: Vec<_> = seen.iter().map(|e| (&*e.user.username, &*e.uri)).collect();
    assert_eq!(seen, [("alice", "/api/v1/nodes")]);
    Ok(())
}
