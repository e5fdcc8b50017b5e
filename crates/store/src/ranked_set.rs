//! A persistent set of objects in the order of their keys.

use crate::Object;
use std::{iter, ops::Range, sync::Arc};

/// The width of a node. It is small because a write copies each node on its path that a snapshot
/// shares.
const MAX_NODE_WIDTH: usize = if cfg!(test) { 3 } else { 64 };

/// Passing over objects pays only where fewer than one in this many is wanted.
pub(crate) const SPARSE: usize = if cfg!(test) { 2 } else { 64 };

/// A B-tree that counts its objects, so that each has a rank. Unlike in a map, an object takes only
/// a pointer, and most objects are in ten of these sets. A node goes when it is empty, not before.
#[derive(Clone, Debug)]
pub(crate) struct RankedSet {
    len: usize,
    node: Arc<Node>,
}

#[derive(Clone, Debug)]
enum Node {
    Leaf(Vec<Arc<Object>>),
    Branch(Vec<Child>),
}

/// A subtree with the keys from its bound up to the next child's. The first also holds any lower ones.
#[derive(Clone, Debug)]
struct Child {
    bound: Arc<str>,
    set: RankedSet,
}

/// A range of keys, with a start and an exclusive end.
#[derive(Clone, Copy)]
pub(crate) struct Keys<'a> {
    pub(crate) from: &'a str,
    pub(crate) below: Option<&'a str>,
}

impl RankedSet {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn ranks(&self, Keys { from, below }: Keys<'_>) -> Range<usize> {
        let start = if from.is_empty() { 0 } else { self.rank(from) };
        start..below.map_or(self.len, |it| self.rank(it))
    }

    /// The objects with these ranks. The walk fetches none of them.
    pub(crate) fn range(&self, mut ranks: Range<usize>) -> impl Iterator<Item = &Arc<Object>> {
        let leaves = iter::from_fn(move || {
            let leaf = (!ranks.is_empty()).then(|| self.leaf_from(ranks.start))?;
            let wanted = &leaf[..leaf.len().min(ranks.len())];
            ranks.start += wanted.len();
            Some(wanted)
        });
        leaves.flatten()
    }

    /// The parts of `ranks` that hold all objects which are in none of `subsets`, among at most
    /// [`SPARSE`] times as many. It finds them by counting, so no object may be in two subsets.
    pub(crate) fn outside(
        &self,
        subsets: Vec<&Self>,
        ranks: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> {
        let outside_below = move |rank: usize| {
            let key = self.leaf_from(rank).first().map(|object| object.key());
            let inside = subsets
                .iter()
                .map(|it| key.map_or(it.len, |key| it.rank(key)));
            rank.saturating_sub(inside.sum())
        };
        let counted = move |rank| (rank, outside_below(rank));
        let mut parts = vec![[counted(ranks.start), counted(ranks.end)]];
        iter::from_fn(move || {
            loop {
                let [lower @ (start, before), upper @ (end, until)] = parts.pop()?;
                match until.saturating_sub(before) {
                    0 => {}
                    outside if outside * SPARSE >= (start..end).len() => return Some(start..end),
                    _ => {
                        let middle = counted(start.midpoint(end));
                        parts.extend([[middle, upper], [lower, middle]]);
                    }
                }
            }
        })
    }

    /// How many objects have lower keys.
    fn rank(&self, key: &str) -> usize {
        match &*self.node {
            Node::Leaf(objects) => objects.partition_point(|object| object.key() < key),
            Node::Branch(children) => {
                let at = holder(children, key);
                count(&children[..at]) + children[at].set.rank(key)
            }
        }
    }

    /// The object with this rank, and those after it in its leaf.
    fn leaf_from(&self, mut rank: usize) -> &[Arc<Object>] {
        match &*self.node {
            Node::Leaf(objects) => &objects[rank..],
            Node::Branch(children) => {
                for Child { set, .. } in children {
                    match rank.checked_sub(set.len) {
                        Some(left) => rank = left,
                        None => return set.leaf_from(rank),
                    }
                }
                &[]
            }
        }
    }

    /// Inserts `object`, replacing any with the same key.
    pub(crate) fn insert(&mut self, object: Arc<Object>) {
        if let Some(upper) = self.insert_or_split(object) {
            let lower = Child {
                bound: Arc::default(),
                set: self.clone(),
            };
            *self = Node::Branch(vec![lower, upper]).into();
        }
    }

    /// Returns the upper half of a node that has grown too wide.
    fn insert_or_split(&mut self, object: Arc<Object>) -> Option<Child> {
        let node = Arc::make_mut(&mut self.node);
        let upper = match node {
            Node::Leaf(objects) => {
                match find(objects, object.key()) {
                    Ok(at) => objects[at] = object,
                    Err(at) => put(objects, at, object),
                }
                halve(objects).map(|upper| (upper[0].shared_key(), Node::Leaf(upper)))
            }
            Node::Branch(children) => {
                let at = holder(children, object.key());
                if let Some(upper) = children[at].set.insert_or_split(object) {
                    put(children, at + 1, upper);
                }
                halve(children).map(|upper| (upper[0].bound.clone(), Node::Branch(upper)))
            }
        };
        self.len = node.len();
        upper.map(|(bound, node)| Child {
            bound,
            set: node.into(),
        })
    }

    pub(crate) fn remove(&mut self, key: &str) {
        let node = Arc::make_mut(&mut self.node);
        match node {
            Node::Leaf(objects) => {
                if let Ok(at) = find(objects, key) {
                    objects.remove(at);
                }
            }
            Node::Branch(children) => {
                let at = holder(children, key);
                children[at].set.remove(key);
                if children[at].set.len == 0 {
                    children.remove(at);
                }
                if let [only] = &children[..] {
                    *self = only.set.clone();
                    return;
                }
            }
        }
        self.len = node.len();
    }
}

impl Node {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(objects) => objects.len(),
            Self::Branch(children) => count(children),
        }
    }
}

impl From<Node> for RankedSet {
    fn from(node: Node) -> Self {
        Self {
            len: node.len(),
            node: node.into(),
        }
    }
}

impl Default for RankedSet {
    fn default() -> Self {
        Node::Leaf(Vec::new()).into()
    }
}

fn count(children: &[Child]) -> usize {
    children.iter().map(|child| child.set.len).sum()
}

/// The child that would hold `key`. A branch has two at least.
fn holder(children: &[Child], key: &str) -> usize {
    children[1..].partition_point(|child| *child.bound <= *key)
}

fn find(objects: &[Arc<Object>], key: &str) -> Result<usize, usize> {
    match objects.last() {
        // A list arrives in the order of its keys, so most insertions are at the end.
        Some(last) if last.key() < key => Err(objects.len()),
        _ => objects.binary_search_by(|object| object.key().cmp(key)),
    }
}

fn put<T>(items: &mut Vec<T>, at: usize, item: T) {
    if items.len() == items.capacity() {
        // Doubling would leave a third of the index unused.
        items.reserve_exact(1 + items.len() / 4);
    }
    items.insert(at, item);
}

fn halve<T>(items: &mut Vec<T>) -> Option<Vec<T>> {
    let upper = (items.len() > MAX_NODE_WIDTH).then(|| items.split_off(items.len() / 2))?;
    items.shrink_to_fit();
    Some(upper)
}
