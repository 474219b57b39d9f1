//! The names and markings of Hadoop 3.5.0's client protocols. A test compares them with its jars.

use super::Access::{ObserverRead, Other, Read};
use super::HadoopProtocol;
use crate::method::Repeat::{AtMostOnce, Idempotent, Never};

#[rustfmt::skip]
pub(super) const PROTOCOLS: &[HadoopProtocol] = &[
    HadoopProtocol {
        service: "hadoop.hdfs.ClientNamenodeProtocol",
        name: "org.apache.hadoop.hdfs.protocol.ClientProtocol",
        version: 1,
        java_interface: "org.apache.hadoop.hdfs.protocolPB.ClientNamenodeProtocolPB",
        groups: &[
            (AtMostOnce, Other, &[
                "addCacheDirective", "addCachePool", "addErasureCodingPolicies", "append", "concat", "create",
                "createEncryptionZone", "createSnapshot", "createSymlink", "delete", "deleteSnapshot",
                "disableErasureCodingPolicy", "enableErasureCodingPolicy", "modifyCacheDirective",
                "modifyCachePool", "reencryptEncryptionZone", "removeCacheDirective", "removeCachePool",
                "removeErasureCodingPolicy", "removeXAttr", "rename", "rename2", "renameSnapshot",
                "satisfyStoragePolicy", "saveNamespace", "setErasureCodingPolicy", "setXAttr",
                "unsetErasureCodingPolicy", "updatePipeline",
            ]),
            (Idempotent, ObserverRead, &[
                "checkAccess", "getAclStatus", "getBatchedListing", "getBlockLocations", "getContentSummary",
                "getCurrentEditLogTxid", "getDataEncryptionKey", "getEZForPath", "getEditsFromTxid",
                "getEnclosingRoot", "getErasureCodingCodecs", "getErasureCodingPolicies",
                "getErasureCodingPolicy", "getFileInfo", "getFileLinkInfo", "getLinkTarget", "getListing",
                "getLocatedFileInfo", "getPreferredBlockSize", "getServerDefaults", "getSnapshotDiffReport",
                "getSnapshotDiffReportListing", "getSnapshotListing", "getSnapshottableDirListing",
                "getStoragePolicies", "getStoragePolicy", "getXAttrs", "isFileClosed", "listCacheDirectives",
                "listCachePools", "listCorruptFileBlocks", "listEncryptionZones", "listOpenFiles",
                "listReencryptionStatus", "listXAttrs",
            ]),
            (Idempotent, Other, &[
                "abandonBlock", "addBlock", "allowSnapshot", "cancelDelegationToken", "complete",
                "disallowSnapshot", "finalizeUpgrade", "fsync", "getAdditionalDatanode", "getDelegationToken",
                "metaSave", "mkdirs", "modifyAclEntries", "recoverLease", "refreshNodes", "removeAcl",
                "removeAclEntries", "removeDefaultAcl", "renewDelegationToken", "renewLease",
                "reportBadBlocks", "restoreFailedStorage", "rollEdits", "rollingUpgrade", "setAcl",
                "setBalancerBandwidth", "setOwner", "setPermission", "setQuota", "setReplication",
                "setSafeMode", "setStoragePolicy", "setTimes", "truncate", "unsetStoragePolicy",
                "updateBlockForPipeline", "upgradeStatus",
            ]),
            (Idempotent, Read, &[
                "getDatanodeReport", "getDatanodeStorageReport", "getECTopologyResultForPolicies",
                "getFsECBlockGroupStats", "getFsReplicatedBlockStats", "getFsStats", "getHAServiceState",
                "getQuotaUsage", "getSlowDatanodeReport", "msync",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.hdfs.ClientDatanodeProtocolService",
        name: "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol",
        version: 1,
        java_interface: "org.apache.hadoop.hdfs.protocolPB.ClientDatanodeProtocolPB",
        groups: &[
            (Never, Other, &[
                "cancelDiskBalancerPlan", "deleteBlockPool", "evictWriters", "getBalancerBandwidth",
                "getBlockLocalPathInfo", "getDatanodeInfo", "getDiskBalancerSetting",
                "getReconfigurationStatus", "getReplicaVisibleLength", "getVolumeReport",
                "listReconfigurableProperties", "queryDiskBalancerPlan", "refreshNamenodes",
                "shutdownDatanode", "startReconfiguration", "submitDiskBalancerPlan", "triggerBlockReport",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.hdfs.ReconfigurationProtocolService",
        name: "org.apache.hadoop.hdfs.protocol.ReconfigurationProtocol",
        version: 1,
        java_interface: "org.apache.hadoop.hdfs.protocolPB.ReconfigurationProtocolPB",
        groups: &[
            (Idempotent, Other, &[
                "getReconfigurationStatus", "listReconfigurableProperties", "startReconfiguration",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.common.GetUserMappingsProtocolService",
        name: "org.apache.hadoop.tools.GetUserMappingsProtocol",
        version: 1,
        java_interface: "org.apache.hadoop.tools.protocolPB.GetUserMappingsProtocolPB",
        groups: &[
            (Idempotent, Other, &[
                "getGroupsForUser",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.common.HAServiceProtocolService",
        name: "org.apache.hadoop.ha.HAServiceProtocol",
        version: 1,
        java_interface: "org.apache.hadoop.ha.protocolPB.HAServiceProtocolPB",
        groups: &[
            (Idempotent, Other, &[
                "getServiceStatus", "monitorHealth", "transitionToActive", "transitionToObserver",
                "transitionToStandby",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.common.ZKFCProtocolService",
        name: "org.apache.hadoop.ha.ZKFCProtocol",
        version: 1,
        java_interface: "org.apache.hadoop.ha.protocolPB.ZKFCProtocolPB",
        groups: &[
            (Idempotent, Other, &[
                "cedeActive", "gracefulFailover",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.yarn.ApplicationClientProtocolService",
        name: "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB",
        version: 1,
        java_interface: "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB",
        groups: &[
            (Idempotent, Other, &[
                "cancelDelegationToken", "forceKillApplication", "getApplicationAttemptReport",
                "getApplicationAttempts", "getApplicationReport", "getApplications", "getClusterMetrics",
                "getClusterNodes", "getContainerReport", "getContainers", "getDelegationToken",
                "getNewApplication", "getNewReservation", "getQueueInfo", "getQueueUserAcls",
                "moveApplicationAcrossQueues", "renewDelegationToken", "submitApplication",
                "submitReservation", "updateApplicationPriority", "updateApplicationTimeouts",
            ]),
            (Never, Other, &[
                "deleteReservation", "failApplicationAttempt", "getAttributesToNodes",
                "getClusterNodeAttributes", "getClusterNodeLabels", "getLabelsToNodes", "getNodeToLabels",
                "getNodesToAttributes", "getResourceProfile", "getResourceProfiles", "getResourceTypeInfo",
                "listReservations", "signalToContainer", "updateReservation",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.yarn.ApplicationMasterProtocolService",
        name: "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB",
        version: 1,
        java_interface: "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB",
        groups: &[
            (AtMostOnce, Other, &[
                "allocate", "finishApplicationMaster",
            ]),
            (Idempotent, Other, &[
                "registerApplicationMaster",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.yarn.ApplicationHistoryProtocolService",
        name: "org.apache.hadoop.yarn.api.ApplicationHistoryProtocolPB",
        version: 1,
        java_interface: "org.apache.hadoop.yarn.api.ApplicationHistoryProtocolPB",
        groups: &[
            (Idempotent, Other, &[
                "cancelDelegationToken", "getApplicationAttemptReport", "getApplicationAttempts",
                "getApplicationReport", "getApplications", "getContainerReport", "getContainers",
                "getDelegationToken", "renewDelegationToken",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.yarn.ContainerManagementProtocolService",
        name: "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB",
        version: 1,
        java_interface: "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB",
        groups: &[
            (Never, Other, &[
                "commitLastReInitialization", "getContainerStatuses", "getLocalizationStatuses",
                "increaseContainersResource", "localize", "reInitializeContainer", "restartContainer",
                "rollbackLastReInitialization", "signalToContainer", "startContainers", "stopContainers",
                "updateContainer",
            ]),
        ],
    },
    HadoopProtocol {
        service: "hadoop.yarn.ResourceManagerAdministrationProtocolService",
        name: "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB",
        version: 1,
        java_interface: "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB",
        groups: &[
            (Idempotent, Other, &[
                "addToClusterNodeLabels", "batchSaveFederationQueuePolicies", "checkForDecommissioningNodes",
                "deleteFederationApplication", "deleteFederationPoliciesByQueues", "deregisterSubCluster",
                "getFederationSubClusters", "getGroupsForUser", "listFederationQueuePolicies",
                "mapAttributesToNodes", "refreshAdminAcls", "refreshClusterMaxPriority", "refreshNodes",
                "refreshNodesResources", "refreshQueues", "refreshServiceAcls",
                "refreshSuperUserGroupsConfiguration", "refreshUserToGroupsMappings",
                "removeFromClusterNodeLabels", "replaceLabelsOnNodes", "saveFederationQueuePolicy",
                "updateNodeResource",
            ]),
        ],
    },
];
