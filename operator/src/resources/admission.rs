//! Decides which namespaces are a cluster's tenants, and under which prefixes. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{KafkaCluster, Tenants};
use kube::ResourceExt;

use super::catalog::{Identities, Identity};
use super::item::Obstacle;
use super::register::Holding;
use super::tenancy::{Standing, Tenancy};
use crate::names::{Names, annotation};
use crate::settings::{self, OPEN_BY_DEFAULT};

/// The names that a cluster has, besides its holdings.
#[derive(Default)]
pub struct InUse<'a> {
    pub topics: BTreeSet<&'a str>,
    /// Those that ACLs are about, such as groups.
    pub resources: BTreeSet<&'a str>,
    /// Those with a password, an ACL or a quota, and the super users.
    pub users: BTreeSet<&'a str>,
    /// The namespaces with which another shares a topic.
    pub guests: BTreeSet<&'a str>,
}

fn has_under(names: &BTreeSet<&str>, stem: &str) -> bool {
    names.range(stem..).next().is_some_and(|name| name.starts_with(stem))
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// Of each namespace that has resources or is a tenant, but for the cluster's own.
    pub standings: BTreeMap<String, Standing>,
    /// All that there are afterwards, with whether each is admitted.
    pub holdings: Vec<(Holding, bool)>,
    /// Those whose users must go.
    pub lapsed: Vec<Holding>,
    pub forgotten: Vec<Holding>,
    pub granted: Vec<Holding>,
}

/// It is the same whether or not the cluster exists.
pub fn not_admitted(names: &Names) -> Obstacle {
    let message = format!(
        "No KafkaCluster {} in the namespace {} admits this namespace. Check spec.cluster, or ask that cluster's owner to \
         add this namespace to its tenants.",
        names.cluster, names.namespace
    );
    Obstacle::lasting("NotAdmitted", message)
}

/// The first entry that matches.
pub fn terms_for<'a>(tenants: &'a [Tenants], namespace: &Identity) -> Option<&'a Tenants> {
    tenants.iter().find(|it| it.selects(&namespace.labels))
}

/// By the last valid settings. Beside tenants, a spec that adds it is refused.
fn is_open_by_default(cluster: &KafkaCluster) -> bool {
    let Some(status) = &cluster.status else { return false };
    let pools = status.pools.iter().filter_map(|pool| pool.config.as_ref());
    pools.chain(status.effective.iter().map(|it| &it.config)).any(settings::is_open_by_default)
}

/// Why the cluster could not keep tenants apart.
pub fn laxity(cluster: &KafkaCluster, has_permissive_node: bool) -> Option<Obstacle> {
    if is_open_by_default(cluster) {
        let message =
            format!("The cluster has {OPEN_BY_DEFAULT}, so it cannot keep tenants apart. Its owner must remove that.");
        return Some(Obstacle::lasting("AuthorizationOff", message));
    }
    let message = "The cluster keeps tenants apart only once all its nodes have restarted with their new settings.";
    has_permissive_node.then(|| Obstacle::passing("AwaitingRestart", message))
}

/// `applicants` are the other namespaces that have resources of the cluster.
pub fn decide(
    cluster: &KafkaCluster,
    laxity: Option<Obstacle>,
    namespaces: &Identities,
    applicants: &BTreeSet<&str>,
    held: Vec<Holding>,
    in_use: &InUse,
) -> Verdict {
    let names = Names::of(cluster);
    let terms = |namespace: &str| {
        let identity = namespaces.get(namespace)?;
        let terms = terms_for(&cluster.spec.tenants, identity).filter(|_| namespace != names.namespace)?;
        Some((identity, terms))
    };
    let mut verdict = Verdict::default();
    for holding in held {
        let own_terms =
            terms(&holding.namespace).filter(|(identity, _)| identity.uid == holding.uid && laxity.is_none());
        let own_terms =
            own_terms.filter(|_| !verdict.standings.contains_key(&holding.namespace)).map(|(_, terms)| terms);
        let is_empty = !holding.has_lasting_logins
            && !in_use.guests.contains(&*holding.namespace)
            && !has_under(&in_use.topics, &holding.prefix);
        match own_terms.filter(|_| applicants.contains(&*holding.namespace) || !is_empty) {
            Some(terms) => verdict.admit(holding, terms),
            None if is_empty => {
                verdict.lapsed.push(holding.clone());
                verdict.forgotten.push(holding);
            }
            None => {
                verdict.lapsed.push(holding.clone());
                verdict.holdings.push((holding, false));
            }
        }
    }
    for &namespace in applicants {
        if verdict.standings.contains_key(namespace) {
            continue;
        }
        let refusal = match terms(namespace) {
            None => Err(not_admitted(&names)),
            Some(_) if let Some(laxity) = &laxity => Err(laxity.clone()),
            Some((identity, terms)) => verdict.consider(cluster, namespace, identity, terms, in_use),
        };
        verdict.standings.extend(refusal.err().map(|obstacle| (namespace.to_owned(), Standing::Outsider(obstacle))));
    }
    verdict
}

impl Verdict {
    /// The users of a lapsed holding could not be removed. So its record stays, and nobody succeeds it yet.
    pub fn put_off(&mut self, lapsed: &Holding) {
        let heirs = Vec::from_iter(self.granted.extract_if(.., |it| it.succeeds(lapsed)));
        self.holdings.retain(|(holding, _)| !heirs.contains(holding));
        let stays = |it: &mut Holding| it == lapsed || heirs.iter().any(|heir| heir.succeeds(it));
        self.holdings.extend(self.forgotten.extract_if(.., stays).map(|holding| (holding, false)));
        if let Some(standing) = self.standings.get_mut(&lapsed.namespace) {
            standing.suspend();
        }
        for heir in heirs {
            let waiting =
                Obstacle::passing("Retrying", "The users of this prefix's former holder are yet to be removed.");
            self.standings.insert(heir.namespace, Standing::Unknown(waiting));
        }
    }

    fn admit(&mut self, holding: Holding, terms: &Tenants) {
        self.holdings.push((holding.clone(), true));
        let namespace = holding.namespace.clone();
        self.standings.insert(namespace, Standing::Tenant(Box::new(Tenancy { holding, terms: terms.clone() })));
    }

    /// Admits a namespace that holds no prefix yet.
    fn consider(
        &mut self,
        cluster: &KafkaCluster,
        namespace: &str,
        identity: &Identity,
        terms: &Tenants,
        in_use: &InUse,
    ) -> Result<(), Obstacle> {
        let prefix = terms.prefix_of(namespace);
        let mut holding =
            Holding { namespace: namespace.to_owned(), uid: identity.uid.clone(), prefix, has_lasting_logins: false };
        let prefix = &holding.prefix;
        if self.holdings.iter().any(|(other, is_admitted)| *is_admitted && other.overlaps(&holding)) {
            let message = format!(
                "This namespace's prefix would be {prefix}, which overlaps with another tenant's. The cluster's owner must \
                 give it another."
            );
            return Err(Obstacle::lasting("Conflict", message));
        }
        let is_lapsing = |name: &&str| self.lapsed.iter().any(|lapsed| lapsed.has_user(name));
        let has_users = in_use.users.iter().any(|name| holding.has_user(name) && !is_lapsing(name));
        let has_acls = has_under(&in_use.resources, prefix) && !self.lapsed.iter().any(|it| it.prefix == *prefix);
        let is_occupied = has_users
            || has_acls
            || has_under(&in_use.topics, prefix)
            || self.holdings.iter().any(|(other, _)| other.overlaps(&holding));
        let consent = format!("{}{namespace}", annotation::HAND_OVER);
        if is_occupied && cluster.annotations().get(&consent) != Some(&identity.uid) {
            let names = Names::of(cluster);
            let message = format!(
                "The cluster has topics, users or rights under the prefix {prefix} from before this namespace was admitted. Its \
                 owner can hand them over: kubectl -n {} annotate kfc {} --overwrite {consent}={}",
                names.namespace, names.cluster, identity.uid
            );
            return Err(Obstacle::lasting("AwaitingConsent", message));
        }
        let former =
            Vec::from_iter(self.holdings.extract_if(.., |(other, _)| holding.succeeds(other)).map(|(other, _)| other));
        holding.has_lasting_logins = former.iter().any(|other| other.has_lasting_logins);
        self.forgotten.extend(former);
        self.granted.push(holding.clone());
        self.admit(holding, terms);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A cluster and the namespaces around it, each of which has the UID `1` and a resource.
    struct World {
        cluster: KafkaCluster,
        namespaces: Identities,
        held: Vec<Holding>,
        in_use: InUse<'static>,
        has_permissive_node: bool,
        /// The namespace whose users cannot be removed.
        stuck: Option<&'static str>,
    }

    impl World {
        fn new(prefix: Value, namespaces: &[&str]) -> Self {
            let spec = json!({"replicas": 1, "tenants": [{"namespaceSelector": {"matchLabels": {"kafka": "demo"}}, "prefix": prefix}]});
            let mut cluster = KafkaCluster::new("demo", serde_json::from_value(spec).unwrap());
            cluster.metadata.namespace = Some("kafka".to_owned());
            let identity = Identity { uid: "1".to_owned(), labels: [("kafka".to_owned(), "demo".to_owned())].into() };
            let namespaces = namespaces.iter().map(|name| ((*name).to_owned(), identity.clone())).collect();
            Self {
                cluster,
                namespaces,
                held: Vec::new(),
                in_use: InUse::default(),
                has_permissive_node: false,
                stuck: None,
            }
        }

        fn shop(&mut self) -> &mut Identity {
            self.namespaces.get_mut("shop").unwrap()
        }

        fn consent(&mut self, uid: &str) {
            self.cluster.annotations_mut().insert("tenant.kraftd.io/shop".to_owned(), uid.to_owned());
        }

        /// Each namespace's prefix, or the reason why it has none; and then those whose users are removed.
        fn decide(&mut self) -> String {
            let applicants = self.namespaces.keys().map(String::as_str).collect();
            let laxity = laxity(&self.cluster, self.has_permissive_node);
            let mut verdict =
                decide(&self.cluster, laxity, &self.namespaces, &applicants, self.held.clone(), &self.in_use);
            for stuck in verdict.lapsed.clone().iter().filter(|it| Some(&*it.namespace) == self.stuck) {
                verdict.put_off(stuck);
            }
            self.held = verdict.holdings.into_iter().map(|(holding, _)| holding).collect();
            let told = verdict.standings.values().map(|standing| match standing {
                Standing::Outsider(obstacle) | Standing::Unknown(obstacle) => obstacle.reason.to_owned(),
                admitted => admitted.prefix().unwrap().to_owned(),
            });
            Vec::from_iter(told.chain(verdict.lapsed.iter().map(|it| format!("-{}", it.namespace)))).join(" ")
        }
    }

    #[test]
    fn no_prefix_is_the_start_of_another_and_the_first_holder_keeps_its_own() {
        let mut world = World::new(json!("{namespace}-"), &["shop-eu"]);
        assert_eq!(world.decide(), "shop-eu-");
        world.namespaces.insert("shop".to_owned(), world.namespaces["shop-eu"].clone());
        world.consent("1");
        assert_eq!(world.decide(), "Conflict shop-eu-");
        world.cluster.spec.tenants[0].prefix = None;
        assert_eq!(world.decide(), "shop. shop-eu-");
        assert_eq!(World::new(json!("all."), &["a", "b"]).decide(), "all. Conflict");
    }

    #[test]
    fn whatever_is_under_a_prefix_already_passes_only_by_consent_for_that_very_namespace() {
        let occupations: [fn(&mut InUse) -> bool; 5] = [
            |it| it.topics.insert("shop.orders"),
            |it| it.resources.insert("shop.group"),
            |it| it.users.insert("shop.admin"),
            |it| it.users.insert("CN=shop.api"),
            |it| it.users.insert("system:serviceaccount:shop:api"),
        ];
        for occupy in occupations {
            let mut world = World::new(Value::Null, &["shop", "shopping"]);
            occupy(&mut world.in_use);
            world.consent("0");
            assert_eq!(world.decide(), "AwaitingConsent shopping.");
            world.consent("1");
            assert_eq!(world.decide(), "shop. shopping.");
        }
    }

    #[test]
    fn a_tenant_that_leaves_loses_its_users_and_comes_back_to_its_topics_unless_it_was_made_again() {
        let mut world = World::new(Value::Null, &["shop"]);
        assert_eq!(world.decide(), "shop.");
        world.in_use.topics.insert("shop.orders");
        let labels = std::mem::take(&mut world.shop().labels);
        assert_eq!(world.decide(), "NotAdmitted -shop");
        world.shop().labels = labels;
        assert_eq!(world.decide(), "shop.");
        world.shop().uid = "2".to_owned();
        assert_eq!(world.decide(), "AwaitingConsent -shop");
        world.consent("2");
        assert_eq!([world.decide(), world.decide()], ["shop. -shop", "shop."]);
    }

    #[test]
    fn a_namespace_that_left_no_topic_is_made_again_with_no_consent_unless_it_had_certificates_or_tokens() {
        for (has_lasting_logins, expected) in [(false, "shop. -shop"), (true, "AwaitingConsent -shop")] {
            let mut world = World::new(Value::Null, &["shop"]);
            world.decide();
            world.held[0].has_lasting_logins = has_lasting_logins;
            world.in_use.users.insert("shop.api");
            world.in_use.resources.insert("shop.");
            world.shop().uid = "2".to_owned();
            assert_eq!(world.decide(), expected);
        }
    }

    #[test]
    fn a_namespace_that_is_made_again_needs_consent_for_what_was_shared_with_it() {
        let mut world = World::new(Value::Null, &["shop"]);
        world.in_use.guests.insert("shop");
        assert_eq!(world.decide(), "shop.");
        world.shop().uid = "2".to_owned();
        assert_eq!(world.decide(), "AwaitingConsent -shop");
    }

    #[test]
    fn a_cluster_that_allows_what_no_acl_names_has_no_tenants() {
        let mut world = World::new(Value::Null, &["shop"]);
        world.decide();
        let effective = world.cluster.status.get_or_insert_default().effective.get_or_insert_default();
        effective.config.insert(OPEN_BY_DEFAULT.to_owned(), "true".to_owned());
        assert_eq!(world.decide(), "AuthorizationOff -shop");
    }

    #[test]
    fn nobody_is_admitted_or_let_back_until_the_last_permissive_node_has_restarted() {
        let mut world = World::new(Value::Null, &["shop"]);
        world.decide();
        world.in_use.topics.insert("shop.orders");
        world.namespaces.insert("bank".to_owned(), world.namespaces["shop"].clone());
        world.has_permissive_node = true;
        assert_eq!(world.decide(), "AwaitingRestart AwaitingRestart -shop");
        world.has_permissive_node = false;
        assert_eq!(world.decide(), "bank. shop.");
    }

    #[test]
    fn users_that_cannot_be_removed_keep_their_record_and_hold_up_only_their_heir() {
        let mut world = World::new(Value::Null, &["old", "shop"]);
        world.decide();
        world.namespaces.insert("bank".to_owned(), world.namespaces["shop"].clone());
        world.namespaces.remove("old");
        world.shop().uid = "2".to_owned();
        world.stuck = Some("shop");
        assert_eq!([world.decide(), world.decide()], ["bank. Retrying -old -shop", "bank. Retrying -shop"]);
        world.stuck = None;
        assert_eq!([world.decide(), world.decide()], ["bank. shop. -shop", "bank. shop."]);
    }
}
