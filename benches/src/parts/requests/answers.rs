//! Proof that the servers do the same work, before any of it is timed.

use super::query::Query;
use crate::{
    load::Rested,
    nginx::Nginx,
    server::{Kind, Server},
};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flate2::read::GzDecoder;
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::{OrWait, eventually, mask, same_bytes};
use memchr::memmem;
use std::io::Read;

/// Versions gain digits, ages grow, and what is written compresses differently.
const LENGTH_TOLERANCE: f64 = 0.005;
const GZIP_TOLERANCE: f64 = 0.15;

/// An answer on which all servers agreed.
pub(super) struct Answer {
    path: String,
    /// The path at which nginx serves the answer, if nginx takes part.
    file: Option<String>,
    lengths: Vec<(Kind, usize)>,
    tolerance: f64,
}

impl Answer {
    pub(super) fn length(&self, kind: Kind) -> usize {
        let found = self.lengths.iter().find(|(server, _)| *server == kind);
        found.expect("each server that is measured was compared").1
    }

    /// Asks for it again, and checks as much of it as can be without keeping the body.
    pub(super) async fn repeat(&self, server: &Server) -> Result<()> {
        let (kind, expected) = (server.kind, self.length(server.kind));
        let path = match &self.file {
            Some(file) if kind == Kind::Nginx => file,
            _ => &self.path,
        };
        let found = server.drain(path).await?;
        let error = found.abs_diff(expected) as f64 / expected as f64;
        ensure!(
            error <= self.tolerance,
            "{kind:?} {path}: {found} bytes, not {expected}"
        );
        Ok(())
    }
}

/// Sends each variant of `query` to each server, and holds the answers against the first server's,
/// whose bytes nginx is given on the way. This also warms the servers up and opens the connections.
pub(super) async fn compare(
    query: &Query,
    servers: &[Rested],
    nginx: Option<&Nginx>,
    gzip: bool,
) -> Result<Vec<Answer>> {
    let plain = |body: &Bytes| {
        let mut inflated = Vec::new();
        if gzip {
            GzDecoder::new(&**body).read_to_end(&mut inflated)?;
        }
        anyhow::Ok(mask::list(&mask::ages(if gzip { &inflated } else { body })))
    };
    let compare_one = async |path: &String| {
        let expected = servers[0].server.fetch(path).await?;
        let truth = plain(&expected)?;
        // This manager's name is in each pod's managedFields, in every form.
        let pods = memmem::find_iter(&truth, "kube-controller-manager").count();
        ensure!(
            pods == query.pods,
            "{path} has {pods} pods, not {}",
            query.pods
        );
        let (mut file, mut lengths) = (None, vec![(servers[0].server.kind, expected.len())]);
        for Rested { server, .. } in &servers[1..] {
            let kind = server.kind;
            let actual = if let (Kind::Nginx, Some(nginx)) = (kind, nginx) {
                let actual = server.fetch(file.insert(nginx.publish(&expected)?)).await?;
                ensure!(actual == expected, "nginx changed the answer to {path}");
                actual
            } else {
                let actual = server.fetch(path).await?;
                same_bytes(&truth, &plain(&actual)?)
                    .with_context(|| format!("{kind:?}'s answer to {path} differs"))
                    .or_wait()?;
                actual
            };
            lengths.push((kind, actual.len()));
        }
        Ok(Answer {
            path: path.clone(),
            file,
            lengths,
            tolerance: if gzip {
                GZIP_TOLERANCE
            } else {
                LENGTH_TOLERANCE
            },
        })
    };
    // The last write of the measurement before may still be on its way, and an hour may turn.
    let answers =
        stream::iter(&query.paths).map(|path| eventually("the same answer", || compare_one(path)));
    answers.buffered(query.connections()).try_collect().await
}
