//! What an assistant is told of each tool. The parameters have the names that the routes give them.

use super::{
    Kind::{Choice, Count, Switch, Texts},
    Parameter,
    Place::{self, Flag, Name, Operand},
    Tool,
};
use crate::mcp::reply::{Cut, Keep};

/// The one tool that is no command.
pub(crate) const CONTEXTS: &str = "contexts";

#[rustfmt::skip]
pub(crate) static TOOLS: [Tool; 7] = [
    Tool {
        name: "problems",
        about: "What is failing: one row for each unhealthy workload, node, claim or other object, with the cause \
            and since when, the worst first. Start here.",
        parameters: &[
            NAMESPACE, CONTEXT, AT, limit(50),
            TYPES.about("Only problems of these types, with commas between. Name a custom kind here to have it read"),
            Parameter::new("output", Flag("output"), "wide adds the affected pods").of(Choice(&["table", "wide"])),
        ],
        cut: first("Pass namespace or types."),
    },
    Tool {
        name: "inspect",
        about: "One object's health, owners and pods, what it uses and what uses it, its warning Events, and the \
            recent changes to all of those with who made them.",
        parameters: &[TYPE.required(), NAME.required(), NAMESPACE, CONTEXT, AT, SINCE],
        cut: first("Pass namespace, one context, or since."),
    },
    Tool {
        name: "changes",
        about: "What has changed, when and by whom, with each field's old and new value. The latest comes last. \
            With type and name, it is about that object and all that it owns.",
        parameters: &[
            TYPE, NAME, NAMESPACE, CONTEXT, SINCE, TYPES, limit(50),
            Parameter::new("until", Flag("until"), "Only up to this, written as since"),
            Parameter::new("manager", Flag("manager"), "Only by this field manager, such as helm"),
            Parameter::new("all", Flag("all"), "Also changes of status, Events and what controllers do").of(Switch),
            Parameter::new("output", Flag("output"), "wide has whole values").of(Choice(&["table", "wide"])),
        ],
        cut: last("Pass type and name, namespace or types, or for earlier changes until."),
    },
    Tool {
        name: "get",
        about: "Lists objects as kubectl does, filtered, sorted or counted, or shows one as YAML. It refuses Secrets. \
            A PATH is a field such as spec.containers[*].image, or a column such as column:Restarts.",
        parameters: &[
            TYPE.required(), NAME, NAMESPACE, CONTEXT, AT, limit(100),
            Parameter::new("labelSelector", Flag("selector"), "Such as app=web"),
            Parameter::new("fieldSelector", Flag("field-selector"), "Such as spec.nodeName=a"),
            Parameter::new("where", Flag("where"), "Conditions that must all hold, each PATH OP VALUE, such as \
                column:Restarts>3. OP is =, !=, <, <=, >, >=, ~ for contains, or !~").of(Texts),
            Parameter::new("sortBy", Flag("sort-by"), "A PATH, with a minus before it to sort falling"),
            Parameter::new("countBy", Flag("count-by"), "Counts the objects for each value at this PATH"),
            Parameter::new("output", Flag("output"), "table (the default), wide, name, yaml, jsonpath=TEMPLATE or \
                custom-columns=HEADER:PATH,..."),
        ],
        cut: first("Pass name, namespace, where or countBy, or pick fields with the output jsonpath=TEMPLATE."),
    },
    Tool {
        name: "search",
        about: "Finds objects of several types by a part of a name, of a label as KEY=VALUE, or of an image.",
        parameters: &[
            Parameter::new("q", Operand, "The text to find").required(),
            NAMESPACE, CONTEXT, AT, TYPES, limit(100),
        ],
        cut: first("Pass namespace, types or a longer q."),
    },
    Tool {
        name: "logs",
        about: "The last lines of a container's log.",
        parameters: &[
            Parameter::new("name", Operand, "The pod").required(),
            NAMESPACE.about("The pod's namespace").required(),
            CONTEXT.about("A name from the tool contexts. Default: the current one"),
            Parameter::new("container", Flag("container"), "Needed if the pod has several"),
            Parameter::new("previous", Flag("previous"), "The run before the last restart, as after a crash").of(Switch),
            Parameter::new("timestamps", Flag("timestamps"), "Begin each line with its time").of(Switch),
            Parameter::new("tailLines", Flag("tail-lines"), "How many lines").of(Count(100)),
            SINCE,
        ],
        cut: last("Pass since, or fewer tailLines."),
    },
    Tool {
        name: CONTEXTS,
        about: "The names of the contexts that the other tools take. Each leads to a cluster.",
        parameters: &[],
        cut: first(""),
    },
];

const CONTEXT: Parameter = Parameter::new(
    "context",
    Place::Context,
    "A name from the tool contexts, or * for all. Default: the current one",
);
const NAMESPACE: Parameter = Parameter::new("namespace", Place::Namespace, "Default: all");
const TYPE: Parameter = Parameter::new(
    "type",
    Operand,
    "As kubectl takes it: pod, deploy, jobs.batch",
);
const NAME: Parameter = Parameter::new("name", Name, "The object's name");
const TYPES: Parameter = Parameter::new(
    "types",
    Flag("types"),
    "The types to look in, with commas between. Default: those that are cached",
);
const SINCE: Parameter = Parameter::new(
    "since",
    Flag("since"),
    "Only after this: a duration ago such as 20m, or an RFC 3339 time",
);
const AT: Parameter = Parameter::new(
    "at",
    Flag("at"),
    "Answer as of a past moment, if informerd runs with --record: a duration ago such as 20m, or an RFC 3339 time",
);

const fn limit(default: u16) -> Parameter {
    Parameter::new("limit", Flag("limit"), "The most to list").of(Count(default))
}

const fn first(remedy: &'static str) -> Cut {
    let keep = Keep::First;
    Cut { keep, remedy }
}

const fn last(remedy: &'static str) -> Cut {
    let keep = Keep::Last;
    Cut { keep, remedy }
}
