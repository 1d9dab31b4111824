//! What the names of classes, methods and threads say.

use crate::model::{Frame, Origin, Wait};

const RUNTIME: &str = "java. javax. jdk. sun. com.sun.";
/// A class does not say whose it is. What is not listed here counts as the service's own.
const LIBRARIES: &str = "akka. ch.qos. clojure. co.elastic. com.amazonaws. com.azure. \
    com.datastax. com.fasterxml. com.google. com.hazelcast. com.lmax. com.microsoft. com.mongodb. \
    com.mysql. com.rabbitmq. com.zaxxer. datadog. groovy. io.dropwizard. io.grpc. io.ktor. \
    io.lettuce. io.micrometer. io.micronaut. io.netty. io.opentelemetry. io.prometheus. \
    io.quarkus. io.reactivex. io.smallrye. io.undertow. io.vertx. jakarta. kotlin. kotlinx. \
    okhttp3. okio. oracle. org.apache. org.codehaus. org.eclipse. org.glassfish. org.h2. \
    org.hibernate. org.jboss. org.mariadb. org.postgresql. org.quartz. org.redisson. org.slf4j. \
    org.springframework. org.xnio. reactor. redis.clients. scala. software.amazon.";

/// The threads of the collectors and the like, which the JVM does not list with Java's.
const OWN_THREADS: &str = "ArchiveWorker,AsyncLog,CMS ,G1 ,GC Thread,JFR ,RuntimeWorker,Safepoint ,\
    Shenandoah,StrDedup,StringDedup,VM ,XDirector,XDriver,XStat,XUn,XWorker,ZDirector,ZDriver,\
    ZStat,ZUn,ZWorker";

pub const RUNS_HOOKS: &str = "java.lang.ApplicationShutdownHooks.runHooks";
pub const SHUTS_DOWN: &str = "java.lang.Shutdown.";
pub const HANDLES_SIGNAL: &str = "jdk.internal.misc.Signal$1.run";

/// The native methods in which a thread waits for another, or for time to pass.
const PARKS: [&str; 3] =
    ["jdk.internal.misc.Unsafe.park", "java.lang.Object.wait", "java.lang.Thread.sleep"];

const LOCK: Wait = Wait::Lock { holder: None };
/// Parts of the names of the JDK's methods. Each is built on those after it, so the first counts.
const WAITS: [(&str, Wait); 21] = [
    ("Lock.lock", LOCK),
    ("Lock.tryLock", LOCK),
    ("StampedLock.", LOCK),
    ("Semaphore.", LOCK),
    (RUNS_HOOKS, Wait::ShutdownHooks),
    ("ProcessImpl.waitFor", Wait::Child { children: Vec::new() }),
    ("Thread.join", Wait::Thread),
    (".awaitTermination", Wait::Thread),
    ("Thread.sleep", Wait::Time),
    ("FutureTask.get", Wait::Future),
    ("Future.get", Wait::Future),
    ("Future.join", Wait::Future),
    ("ForkJoinTask.awaitDone", Wait::Future),
    ("ForkJoinTask.external", Wait::Future),
    ("Queue.", Wait::Queue),
    ("Deque.", Wait::Queue),
    ("CountDownLatch.", Wait::Condition),
    ("Phaser.", Wait::Condition),
    ("ConditionObject.await", Wait::Condition),
    ("Object.wait", Wait::Condition),
    ("Synchronizer.acquire", LOCK),
];

/// What lies between the decision to wait for work and the wait itself.
const WAITING: [&str; 9] = [
    "java.lang.Object.wait",
    "java.util.concurrent.locks.",
    "jdk.internal.misc.Unsafe.park",
    ".managedBlock",
    ".unmanagedBlock",
    "Queue.",
    "Queue$",
    "sun.nio.ch.EPoll.",
    "sun.nio.ch.EPollPoller.",
];
/// The methods that wait for work: those of pools, and of the JDK's own threads.
const IDLE: [&str; 13] = [
    "ThreadPoolExecutor.getTask",
    "ForkJoinPool.awaitWork",
    "ForkJoinPool.runWorker",
    "DelayScheduler.loop",
    "TimerThread.mainLoop",
    "QueuedThreadPool$Runner.idleJobPoll",
    "ReservedThreadExecutor$ReservedThread.",
    "SingleThreadEventExecutor.takeTask",
    "Reference.waitForReferencePendingList",
    "Finalizer$FinalizerThread.run",
    "CleanerImpl.run",
    "VirtualThread.takeVirtualThreadListToUnblock",
    "sun.nio.ch.Poller.",
];

pub fn origin(class: &str) -> Origin {
    let is_among = |packages: &str| packages.split(' ').any(|it| class.starts_with(it));
    if is_among(RUNTIME) {
        Origin::Runtime
    } else if is_among(LIBRARIES) {
        Origin::Library
    } else {
        Origin::Own
    }
}

/// Whether the JVM made a class up, to call a lambda or a method handle.
pub fn is_hidden(class: &str) -> bool {
    let handle = class.strip_prefix("java.lang.invoke.");
    class.contains("$$Lambda")
        || handle.is_some_and(|it| it.starts_with("LambdaForm$") || it.ends_with("$Holder"))
}

/// Whether a thread that runs no Java is the JVM's, and not a native library's.
pub fn is_own_thread(name: &str) -> bool {
    OWN_THREADS.split(',').any(|it| name.starts_with(it))
}

pub fn is_in(frames: &[Frame], prefix: &str) -> bool {
    frames.iter().any(|it| it.function.raw().starts_with(prefix))
}

/// What a parked thread waits for, by the JDK's methods that the program's innermost has called.
pub fn wait(frames: &[Frame]) -> Option<Wait> {
    PARKS.iter().find(|park| is_in(frames.get(..1).unwrap_or_default(), park))?;
    let called = || frames.iter().take_while(|it| it.origin == Origin::Runtime);
    Some(WAITS.into_iter().find(|(part, _)| called().any(|it| it.function.raw().contains(part)))?.1)
}

pub fn waits_for_work(frames: &[Frame]) -> bool {
    let has =
        |frame: &Frame, parts: &[&str]| parts.iter().any(|it| frame.function.raw().contains(it));
    // A service's own queue may do anything while a worker asks it for a task.
    let decides = frames.iter().find(|it| it.origin == Origin::Own || !has(it, &WAITING));
    decides.is_some_and(|it| has(it, &IDLE))
}
